"""A command's environment: its sender's, with no keys, and nothing that waits for a person."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from tools.files.search.ripgrep import find_ripgrep
from tools.files.secrets import is_secret_name
from tools.jobs.own_code import redirected
from tools.tool import Context

UNATTENDED = {
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",  # `git status` must not take the index from a colleague's commit
}
# They would lead a command to another repository, to a prompt, or through a script of their own.
DROPPED = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_ASKPASS", "SSH_ASKPASS", "BASH_ENV"}


def environment(context: Context) -> dict[str, str]:
    def passes(name: str, value: str) -> bool:
        private = is_secret_name(name) or name.startswith(("ANTHROPIC_", "ORQ_"))
        return name in context.pass_env or not (private or value in context.secrets)

    kept = {n: v for n, v in context.env.items() if n not in DROPPED and passes(n, v)}
    env = {"PATH": os.defpath} | kept | UNATTENDED | {"PWD": context.folder}
    if context.isolated and context.project:
        return redirected(env, context.project, context.folder)
    return env


def unconfined(context: Context) -> dict[str, str]:
    """Blocking. For a command outside the sandbox: it too finds `rg`."""
    env, ripgrep = environment(context), find_ripgrep()
    if ripgrep and not shutil.which("rg", path=env["PATH"]):
        # Not ripgrep's own folder, which has orq's Python too.
        link = Path(context.home, "bin", "rg")
        with suppress(OSError):
            if os.path.realpath(link) != ripgrep:
                link.parent.mkdir(exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(ripgrep)
        env["PATH"] += f"{os.pathsep}{link.parent}"
    return env


def sandboxed(context: Context, git_settings: dict[str, str]) -> dict[str, str]:
    env = environment(context) | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), "/tmp")
    env.setdefault("UV_LINK_MODE", "copy")  # no hard link leads from the cache's mount to another
    # As `git -c` passes them on. Before 2.31, git would silently ignore GIT_CONFIG_COUNT.
    settings = " ".join(f"'{key}={value}'" for key, value in git_settings.items())
    env["GIT_CONFIG_PARAMETERS"] = f"{env.get('GIT_CONFIG_PARAMETERS', '')} {settings}".strip()
    return env
