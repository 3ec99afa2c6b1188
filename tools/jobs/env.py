"""A command's environment: its sender's, with no keys, and nothing that waits for a person."""

import os

from tools.files.secrets import is_secret_name
from tools.tool import Context

UNATTENDED = {
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",  # `git status` must not take the index from a colleague's commit
    "TERM": "dumb",
    "NO_COLOR": "1",
}
# They would lead a command to another repository, to a prompt, or through a script of their own.
DROPPED = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_ASKPASS", "SSH_ASKPASS", "BASH_ENV"}
# Programs that fail when they cannot write their cache, and where it is in the home folder.
CACHES = {"npm_config_cache": ".npm", "GOCACHE": ".cache/go-build", "UV_CACHE_DIR": ".cache/uv"}


def environment(context: Context) -> dict[str, str]:
    def passes(name: str, value: str) -> bool:
        private = is_secret_name(name) or name.startswith(("ANTHROPIC_", "ORQ_"))
        return name in context.pass_env or not (private or value in context.secrets)

    kept = {n: v for n, v in context.env.items() if n not in DROPPED and passes(n, v)}
    return {"PATH": os.defpath} | kept | UNATTENDED | {"PWD": context.folder}


def sandboxed(context: Context, git_settings: dict[str, str]) -> dict[str, str]:
    env = environment(context) | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), "/tmp")
    home = env.get("HOME", "~")
    writable = [os.path.normpath(path.replace("~", home, 1)) + "/" for path in context.writable]
    for name, usual in CACHES.items():
        if not f"{env.get(name, f'{home}/{usual}')}/".startswith((*writable, context.folder + "/")):
            env[name] = f"/tmp/{usual}"
    # As `git -c` passes them on. Before 2.31, git would silently ignore GIT_CONFIG_COUNT.
    settings = " ".join(f"'{key}={value}'" for key, value in git_settings.items())
    env["GIT_CONFIG_PARAMETERS"] = f"{env.get('GIT_CONFIG_PARAMETERS', '')} {settings}".strip()
    return env
