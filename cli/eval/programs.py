"""Puts an outside program, whole, in the sandbox, so that it may run commands as orq's agents do.

It is started through a script of its own name, which comes first on the request's PATH.
"""

import os
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cli.errors import Failure, last_line
from cli.eval.sandbox import LOOK_SECONDS, Launch, Sandbox
from events.home.files import replace_file

# In the home folder, by program: the login, which it may renew, and what names its model server.
LOGINS = {
    "claude-agent-acp": ".claude/.credentials.json",
    "gemini": ".gemini/oauth_creds.json",
    "opencode": ".local/share/opencode/auth.json",
}
SETTINGS = {
    "gemini": [".gemini/settings.json"],
    "opencode": [".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"],
}
CODEX = "codex-acp"
# Root may start no sandbox within another. This user owns the same files, and may.
NOT_ROOT = ("--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL")


def confined(program: Sequence[str], project: Path, sandbox: Sandbox) -> dict[str, str]:
    """The environment of a request that starts the program in the sandbox."""
    env, name = dict(sandbox.client.env), program[0]
    if not sandbox.is_on:
        return env
    scripts = [word for word in program[1:] if os.path.isabs(word) and os.path.isfile(word)]
    launch = sandbox.launch(project, project.with_name("home"), network=True, readable=scripts)
    mounts = []
    files = [("--bind", LOGINS[name])] if name in LOGINS else []
    for how, file in files + [("--ro-bind", file) for file in SETTINGS.get(name, [])]:
        if (path := Path.home().resolve() / file).is_file():
            mounts += [how, str(path), str(path)]
    if name == CODEX:
        users = Path(env.get("CODEX_HOME") or Path.home() / ".codex")
        env["CODEX_HOME"] = launch.env["CODEX_HOME"] = str(project.with_name("codex"))
        mounts += _codex_options(users, Path(env["CODEX_HOME"]))
    end = launch.argv.index("--chdir")
    launch = replace(launch, argv=[*launch.argv[:end], *mounts, *launch.argv[end:]])
    if name == CODEX:
        _check_nesting(launch)
    found = shutil.which(name, path=env.get("PATH")) or name
    words = [*launch.argv, 'exec "$0" "$@"', found]
    # It keeps the keys in its environment, and none is written here.
    changed = {key: value for key, value in launch.env.items() if value != env.get(key)}
    variables = [
        f"{key}={value}" for key, value in ({"PATH": launch.env["PATH"]} | changed).items()
    ]
    line = shlex.join(["/usr/bin/env", *variables, *words])
    script = project.with_name("bin") / name
    script.parent.mkdir(exist_ok=True)
    replace_file(script, os.fsencode(f'#!/bin/sh\nexec {line} "$@"\n'), sync=False)
    script.chmod(0o700)
    return env | {"PATH": f"{script.parent}{os.pathsep}{env.get('PATH', os.defpath)}"}


def _codex_options(users: Path, own: Path) -> list[str]:
    """Its folder is at the same path outside, where orq reads what each call cost."""
    own.mkdir(exist_ok=True)
    options = ["--bind", str(own), str(own)]
    for how, file in (("--bind", "auth.json"), ("--ro-bind", "config.toml")):
        if (users / file).is_file():
            options += [how, str(users / file), str(own / file)]
    return options if os.getuid() else [*options, *NOT_ROOT]


def _check_nesting(launch: Launch) -> None:
    """Codex runs each command in a sandbox of its own. If none can start, it would score 0."""
    inner = shlex.join([launch.argv[0], "--unshare-user", "--ro-bind", "/", "/", "true"])
    ended = launch.run(f"echo; {inner}", LOOK_SECONDS)  # the error is not the outer sandbox's
    if ended.exit != 0:
        cause = last_line(ended.output.encode())
        raise Failure(f"Codex's own sandbox cannot start within orq's on this machine: {cause}")
