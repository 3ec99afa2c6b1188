"""`orq daemon install`: a user service that starts the daemon at login, and again if it dies.

Writing the file changes nothing yet. The user turns it on, with the commands that are printed.
"""

import os
import plistlib
import re
import shlex
import sys
from hashlib import sha256
from pathlib import Path

from platformdirs import user_config_path, user_state_path

from cli.client import process
from cli.errors import Failure
from cli.terminal.output import report
from events.home.paths import ANOTHER_RUNS, Home

COMMAND = [*process.COMMAND, "--foreground"]
UNIT = """\
[Unit]
Description=orq, the daemon for coding agents

[Service]
ExecStart={command}
Environment={environment}
WorkingDirectory=/
Restart=on-failure
RestartSec=2
# Another daemon already serves this folder.
SuccessExitStatus={another_runs}
# Running commands outlive the daemon, which collects their output when it is back.
KillMode=process
# A command that runs out of memory must not stop the daemon.
OOMPolicy=continue
StandardOutput=append:{log}

[Install]
WantedBy=default.target
"""


def quoted(word: str) -> str:
    """One word of a systemd unit, with nothing in it expanded."""
    escaped = re.sub(r'["\\\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return f'"{escaped.replace("%", "%%")}"'


def systemd(name: str, home: Home) -> tuple[Path, bytes, str]:
    unit = UNIT.format(
        command=" ".join(map(quoted, COMMAND)),
        environment=" ".join(quoted(f"{n}={v}") for n, v in process.environment(home).items()),
        log=str(home.daemon_log).replace("%", "%%"),
        another_runs=ANOTHER_RUNS,
    )
    path = user_config_path("systemd") / "user" / f"{name}.service"
    steps = (
        f"systemctl --user daemon-reload && systemctl --user enable --now {name}\n"
        "  loginctl enable-linger  # to start at boot, before you log in"
    )
    return path, os.fsencode(unit), steps


def launchd(name: str, home: Home) -> tuple[Path, bytes, str]:
    job = {
        "Label": name,
        "ProgramArguments": COMMAND,
        "EnvironmentVariables": process.environment(home),
        "WorkingDirectory": "/",
        "RunAtLoad": True,
        "KeepAlive": {"Crashed": True},
        "AbandonProcessGroup": True,
        "StandardOutPath": str(home.daemon_log),
        "StandardErrorPath": str(home.daemon_log),
    }
    path = Path.home() / "Library" / "LaunchAgents" / f"{name}.plist"
    steps = f"launchctl bootstrap gui/{os.getuid()} {shlex.quote(str(path))}"
    return path, plistlib.dumps(job), steps


def install(home: Home) -> None:
    if not str(home.folder).isprintable():
        raise Failure(f"A service cannot name {str(home.folder)!r}. Choose another ORQ_HOME.")
    name = "orq"
    if home.folder != user_state_path("orq").resolve():  # one service for each ORQ_HOME
        name += "-" + sha256(bytes(home.folder)).hexdigest()[:8]
    path, content, steps = (launchd if sys.platform == "darwin" else systemd)(name, home)
    home.create()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)  # OTEL_* variables may hold a token
    path.write_bytes(content)
    report({"path": str(path), "enable": steps}, f"Wrote {path}. Turn it on with:\n  {steps}")
