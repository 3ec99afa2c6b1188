import os
import signal
from collections import Counter

import pytest
from crashing import Forked
from harness import IN_CI, Daemon, ModelServer, Orq, needs
from hypothesis import HealthCheck, settings
from terminals import Terminal

FOREIGN = ("ANTHROPIC_", "OPENAI_", "ORQ_", "OTEL_", "XDG_", "GIT_")

# A shell's background job ignores Ctrl-C, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=2000)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """Tests wait for a quarter of their time. In CI, browsers and models fill the cores anyway."""
    cores = yield
    return cores if IN_CI else cores + 1


def pytest_terminal_summary(terminalreporter):
    """One line for each thing that is missing, however many tests need it."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:4} {reason}")


@pytest.fixture(scope="session", autouse=True)
def scrubbed_environment(tmp_path_factory):
    """No test can reach the key, the model or the state of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(FOREIGN) and name != "ORQ_TEST_TOOLS":
                patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def model():
    server = ModelServer()
    yield server
    server.close()
    assert not (server.strict and server.faults), server.faults


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("daemon"))
    yield daemon
    daemon.stop()


@pytest.fixture
def orq(shared_daemon, model, tmp_path):
    """A project and a model of the test's own, on a daemon that other tests use too."""
    shared_daemon.start()
    user = Orq(shared_daemon, model, tmp_path)
    yield user
    user.home.settings.unlink(missing_ok=True)
    user.leave()
    shared_daemon.verify()


@pytest.fixture
def own_orq(model, tmp_path):
    """For a test that kills, restarts or reconfigures the daemon. It starts on first use."""
    yield from sole_user(Daemon(tmp_path / "own"), model, tmp_path)


@pytest.fixture
def mortal(model, tmp_path):
    """Like `own_orq`, but its daemons are forked, so a restart costs next to nothing."""
    yield from sole_user(Forked(tmp_path / "own"), model, tmp_path)


def sole_user(daemon, model, folder):
    user = Orq(daemon, model, folder)
    yield user
    try:
        user.leave()
    finally:
        user.daemon.stop()
    if user.verifies:
        user.daemon.verify()


@pytest.fixture
def terminal(orq, tmp_path):
    needs("tmux")
    yield (terminal := Terminal(orq, tmp_path))
    terminal.close()
