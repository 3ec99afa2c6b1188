"""Real daemons that start at once: one process does the imports, and forks each of them.

That process never opens a log, so a daemon inherits no state. It runs the daemon's own `main`.
"""

import atexit
import functools
import gc
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
_one_at_a_time = threading.Lock()


def fork_daemon(env):
    """The pid of a new daemon, which is not ready yet."""
    with _one_at_a_time:
        parent = _parent()
        print(json.dumps(env), file=parent.stdin, flush=True)
        return int(parent.stdout.readline())


@functools.cache
def _parent():
    env = {n: v for n, v in os.environ.items() if n == "PATH" or n.startswith("COVERAGE_")}
    parent = subprocess.Popen(
        [sys.executable, "-P", __file__],
        env=env | {"PYTHONPATH": str(CHECKOUT)},
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(parent.communicate)
    return parent


def _serve():
    import orchestrator.models.sdks.anthropic_sdk  # noqa: F401
    from orchestrator import daemon
    from orchestrator.intake import situation
    from orchestrator.models.catalog import known
    from orchestrator.settings.schema import ModelSettings

    situation.MAX_GIT_SECONDS = 600  # on a busy machine git is slow in any repository
    known(ModelSettings().name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if not (pid := os.fork()):
            _become(json.loads(line))
            os._exit(daemon.main())
        print(pid, flush=True)


def _become(env):
    """As `orq daemon` starts one."""
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.environ.clear()
    os.environ.update(env)
    log = os.open(f"{env['ORQ_HOME']}/daemon.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    for stream, descriptor in enumerate((os.open(os.devnull, os.O_RDONLY), log, log)):
        os.dup2(descriptor, stream)


if __name__ == "__main__":
    _serve()
