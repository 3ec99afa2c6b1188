"""A local server for an agent in a worktree: it works on that copy, and runs the project's code.

The user trusted the project's scripts. The worktree's are the agent's to edit.
"""

import os
import re
from typing import Any

from orchestrator.settings.schema import McpServer
from orchestrator.settings.trust import is_script
from tools.shell import project_code
from tools.shell.project_code import INTERPRETER, PACKAGE

# With these, what a worktree's server starts cannot be pointed at the project's code.
LAUNCHERS = {*project_code.LAUNCHERS, *project_code.SHELLS, "uvx"}
LOADING_OPTIONS = {**project_code.LOADING_OPTIONS, "python": ("-c",)}
# `--prefix` would also move the machine's npmrc, which may name its registry and certificates.
NPX_OF_THE_PROJECT = (
    'npmrc=$(cd "$2" && "$1" config get globalconfig) && shift && '
    'exec "$0" --globalconfig "$npmrc" --prefix "$@"'
)


def may_run_edited_code(project: str, server: McpServer) -> bool:
    """Whether, started in a worktree, it could run code that the agent wrote there."""
    if _starts_a_package(project, server):
        return False
    programs = [os.path.basename(word) for word in (server.command, *server.args)]
    if LAUNCHERS.intersection(programs) or programs[0].endswith(".sh"):
        return True
    interpreters = filter(None, map(INTERPRETER.fullmatch, programs))
    options = tuple(
        option for found in interpreters for option in LOADING_OPTIONS.get(found[1], ())
    )
    return any(word.startswith(options) for word in server.args)


def _starts_a_package(project: str, server: McpServer) -> bool:
    """Plain `uvx NAME` ignores its folder, and plain `npx NAME` can be pointed at the project."""
    if os.path.basename(server.command) not in ("npx", "uvx"):
        return False
    package, *rest = [w for w in server.args if w not in ("-y", "--yes", "-q", "--quiet")] or [""]
    name = package.partition("@")[0]
    if name in LAUNCHERS or INTERPRETER.fullmatch(name):
        return False
    scripts = (is_script(os.path.join(project, server.cwd, word)) for word in (package, *rest))
    return bool(PACKAGE.fullmatch(package)) and not any(scripts)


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
    command = word(server.command) if os.sep in server.command else server.command
    args = tuple(map(word, server.args))
    if os.path.basename(server.command) == "npx" and _starts_a_package(project, server):
        npm, root = command.removesuffix("npx") + "npm", _package_root(project, trusted_cwd)
        command, args = "/bin/sh", ("-c", NPX_OF_THE_PROJECT, command, npm, root, *args)
    return server.model_copy(
        update={
            "command": command,
            "args": args,
            "env": env,
            "cwd": _moved(server.cwd, project, folder),
        }
    )


def _package_root(project: str, folder: str) -> str:
    """Where npm looks for `node_modules` and `.npmrc`."""
    folder = os.path.normpath(folder)
    while folder.startswith(project + os.sep) and not os.path.exists(f"{folder}/package.json"):
        folder = os.path.dirname(folder)
    return folder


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
