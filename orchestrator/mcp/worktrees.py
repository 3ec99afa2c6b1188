"""A local server for an agent in a worktree: it works on that copy, and runs the project's code.

The user trusted the project's scripts. The worktree's are the agent's to edit.
"""

import os
import re
from typing import Any

from orchestrator.settings.schema import McpServer
from orchestrator.settings.trust import is_script


def server_in(folder: str, project: str, server: McpServer) -> McpServer:
    trusted_cwd = os.path.join(project, server.cwd)

    def word(text: str) -> str:
        path = os.path.normpath(os.path.join(trusted_cwd, text))
        if path.startswith(project + os.sep) and is_script(path):
            return path
        return _moved(text, project, folder)

    env = {name: word(value) for name, value in server.env.items()}
    if "-m" in server.args:  # Python would take the module from its working folder
        roots = filter(None, (trusted_cwd, *server.env.get("PYTHONPATH", "").split(os.pathsep)))
        paths = os.pathsep.join(os.path.join(trusted_cwd, root) for root in roots)
        env |= {"PYTHONSAFEPATH": "1", "PYTHONPATH": paths}
    return server.model_copy(
        update={
            "command": word(server.command) if os.sep in server.command else server.command,
            "args": tuple(map(word, server.args)),
            "env": env,
            "cwd": _moved(server.cwd, project, folder),
        }
    )


def arguments_in(folder: str, project: str, value: Any) -> Any:
    """Arguments that are paths in the project name the worktree's files."""
    if isinstance(value, dict):
        return {key: arguments_in(folder, project, item) for key, item in value.items()}
    if isinstance(value, list):
        return [arguments_in(folder, project, item) for item in value]
    if isinstance(value, str) and "\n" not in value and f"{value}/".startswith(f"{project}/"):
        return _moved(value, project, folder)
    return value


def _moved(text: str, project: str, folder: str) -> str:
    """Also in `--root=PROJECT` and `sqlite:///PROJECT/db`. A path in the worktree stays."""
    either = f"{re.escape(folder)}|{re.escape(project)}"
    return re.sub(rf"(?<![\w.-])(?:{either})(?=$|[/:,])", lambda _: folder, text)
