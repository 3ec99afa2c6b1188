"""Puts an outside program, whole, in the sandbox, so that it may run commands as orq's agents do.

It is started through a script of its own name, which comes first on the request's PATH.
"""

import json
import os
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from cli.errors import Failure, last_line
from cli.eval.programs import start
from cli.eval.programs.needs import CODEX, KNOWN, OPENCODE, Needs
from cli.eval.sandbox import LOOK_SECONDS, Launch, Sandbox
from events.home.files import replace_file
from events.home.python import module_command
from events.rule import NETWORK

# Root may start no sandbox within another. This user owns the same files, and may.
NOT_ROOT = ("--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL")


def confined(program: Sequence[str], project: Path, sandbox: Sandbox) -> dict[str, str]:
    """The environment of a request that starts the program in the sandbox."""
    env, name = dict(sandbox.client.env), program[0]
    if not sandbox.is_on:
        return env
    needs, home = KNOWN.get(name, Needs()), Path.home().resolve()
    settings = [home / file for file in needs.settings if (home / file).is_file()]
    mounts = [word for file in settings for word in ("--ro-bind", str(file), str(file))]
    if needs.login and (login := home / needs.login).is_file():
        mounts += ["--bind", str(login), str(login)]
    # Its record is at the same path outside, where orq reads what each call cost.
    (record := project.with_name("record")).mkdir(exist_ok=True)
    mounts += ["--bind", str(record), str(record)]
    is_offline = NETWORK not in sandbox.settings["allow"] or NETWORK in sandbox.settings["deny"]
    if name == OPENCODE:
        env["OPENCODE_DB"] = str(record / "opencode.db")
    if name == CODEX:
        users = Path(env.get("CODEX_HOME") or home / ".codex")
        env["CODEX_HOME"] = str(record)
        if is_offline:  # it searches on its model's server, unasked
            env["CODEX_CONFIG"] = _without_search(env.get("CODEX_CONFIG"))
        settings += filter(Path.is_file, [users / "config.toml"])
        mounts += _codex_options(users, record)
        _check_nesting(sandbox.launch(project, project.with_name("home")), mounts)
    text = "\n".join(file.read_text(errors="replace") for file in settings)
    scripts = [word for word in program[1:] if os.path.isabs(word) and os.path.isfile(word)]
    context = sandbox.context(project, readable=scripts)
    plan = start.Plan(
        program=shutil.which(name, path=env.get("PATH")) or name,
        path=env.get("PATH", os.defpath),
        context=msgspec.structs.replace(
            context,
            env={},
            project=str(project),
            pass_env=(*context.pass_env, *needs.variables(env, text)),
            **{key: tuple(sandbox.settings[key]) for key in ("deny", "hosts", "ports")},
        ),
        mounts=mounts,
        addresses=sorted(needs.addresses(env, text)) if is_offline else None,
    )
    return env | {"PATH": f"{_write_script(name, project, plan)}{os.pathsep}{plan.path}"}


def refused_hosts(project: Path) -> list[str]:
    with suppress(FileNotFoundError):
        lines = project.with_name(start.REFUSALS).read_text().splitlines()
        return sorted({line.partition(" ")[0] for line in lines})
    return []


def _write_script(name: str, project: Path, plan: start.Plan) -> Path:
    """Returns its folder."""
    file, script = project.with_name("plan.json"), project.with_name("bin") / name
    replace_file(file, msgspec.json.encode(plan), sync=False)
    line = shlex.join(module_command(start.__name__, str(file)))
    script.parent.mkdir(exist_ok=True)
    replace_file(script, os.fsencode(f'#!/bin/sh\nexec {line} "$@"\n'), sync=False)
    script.chmod(0o700)
    return script.parent


def _without_search(given: str | None) -> str:
    try:
        return json.dumps(json.loads(given or "{}") | {"web_search": "disabled"})
    except (ValueError, TypeError):
        raise Failure("CODEX_CONFIG is not a JSON object. Correct it, or unset it.") from None


def _codex_options(users: Path, own: Path) -> list[str]:
    options = []
    for how, file in (("--bind", "auth.json"), ("--ro-bind", "config.toml")):
        if (users / file).is_file():
            options += [how, str(users / file), str(own / file)]
    return options if os.getuid() else [*options, *NOT_ROOT]


def _check_nesting(launch: Launch, options: list[str]) -> None:
    """Codex runs each command in a sandbox of its own. If none can start, it would score 0."""
    end = launch.argv.index("--chdir")
    launch = replace(launch, argv=[*launch.argv[:end], *options, *launch.argv[end:]])
    inner = shlex.join([launch.argv[0], "--unshare-user", "--ro-bind", "/", "/", "true"])
    ended = launch.run(f"echo; {inner}", LOOK_SECONDS)  # the error is not the outer sandbox's
    if ended.exit != 0:
        cause = last_line(ended.output.encode())
        raise Failure(f"Codex's own sandbox cannot start within orq's on this machine: {cause}")
