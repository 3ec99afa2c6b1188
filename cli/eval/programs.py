"""Puts an outside program, whole, in the sandbox, so that it may run commands as orq's agents do.

It is started through a script of its own name, which comes first on the request's PATH.
"""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from cli.eval.sandbox import Sandbox
from events.home.files import replace_file

# In the home folder, by program: the login, which it may renew, and what names its model server.
LOGINS = {
    "claude-agent-acp": ".claude/.credentials.json",
    "codex-acp": ".codex/auth.json",
    "gemini": ".gemini/oauth_creds.json",
    "opencode": ".local/share/opencode/auth.json",
}
SETTINGS = {
    "codex-acp": [".codex/config.toml"],
    "gemini": [".gemini/settings.json"],
    "opencode": [".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"],
}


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
    argv, end = launch.argv, launch.argv.index("--chdir")
    found = shutil.which(name, path=env.get("PATH")) or name
    words = [*argv[:end], *mounts, *argv[end:], 'exec "$0" "$@"', found]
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
