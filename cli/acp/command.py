"""`orq acp`. It is only a client: the work is the daemon's, and goes on when the editor closes."""

import asyncio
import os
import stat
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cli.errors import USAGE, Failure, missing_extra
from cli.flags import mode_flag, setting_flags
from events.values import Mode

SHELL_SECONDS = 10
MARK = b"\0orq\0"  # a shell's start-up files may print


@mode_flag
@setting_flags()
def acp(mode: Mode | None, settings: dict[str, Any]) -> None:
    """Be an editor's agent, over ACP on stdio. Flags and limits apply to each message."""
    if stat.S_IFMT(os.fstat(0).st_mode) not in (stat.S_IFIFO, stat.S_IFSOCK):
        raise Failure(
            "An editor starts `orq acp`, on a pipe. In a terminal, use `orq chat`.", USAGE
        )
    try:
        from acp import run_agent
    except ImportError:
        raise missing_extra("`orq acp`", "acp") from None
    from cli.acp.agent import EditorAgent

    os.environ.update(from_login_shell(os.environ))
    agent: Any = EditorAgent(settings, mode)  # it lacks the protocol's optional methods
    with suppress(KeyboardInterrupt):
        asyncio.run(run_agent(agent))


def from_login_shell(env: Mapping[str, str]) -> dict[str, str]:
    """An editor that a desktop started lacks the user's keys and PATH. Its own variables win."""
    if env.get("SHLVL", "0") != "0" or not env.get("SHELL"):
        return {}
    try:
        printed = subprocess.run(
            [env["SHELL"], "-l", "-i", "-c", r"printf '\000orq\000'; env -0"],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=SHELL_SECONDS,
            start_new_session=True,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    pairs = (os.fsdecode(item).partition("=") for item in printed.partition(MARK)[2].split(b"\0"))
    found = {name: value for name, equals, value in pairs if name and equals}
    return {name: value for name, value in found.items() if name == "PATH" or name not in env}
