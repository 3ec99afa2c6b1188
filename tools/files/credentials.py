"""Where a user's logins are kept. No tool or command reaches them, whatever folder is opened."""

import os
import shlex
from collections.abc import Mapping
from functools import lru_cache

# In the home folder.
CREDENTIALS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".oci", ".password-store"),
    *(".config/gcloud", ".config/gh", ".config/glab-cli", ".config/op", ".config/rclone"),
    *(".config/git/credentials", ".config/containers/auth.json", ".config/anthropic"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml"),
    *(".terraform.d/credentials.tfrc.json", ".vault-token", ".cache/huggingface/token"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".local/share/opencode", ".local/state/orq"),
    *(".local/share/keyrings", ".mozilla", ".config/google-chrome", ".config/chromium"),
    *(".bash_history", ".zsh_history", ".local/share/fish", ".Xauthority"),
)
CREDENTIAL_VARIABLES = (
    *("GOOGLE_APPLICATION_CREDENTIALS", "GNUPGHOME"),
    *("ORQ_HOME", "ORQ_WORKERS_TLS_KEY"),
)
ANSWERS_VARIABLE = "ORQ_EVAL_ANSWERS"  # an eval's folders, quoted as in a shell: hidden likewise


def named_by(env: Mapping[str, str]) -> tuple[str, ...]:
    answers = _answers(env.get(ANSWERS_VARIABLE, ""))
    return (*(env.get(name, "") for name in CREDENTIAL_VARIABLES), *answers)


@lru_cache(4)
def _answers(words: str) -> list[str]:
    try:
        return shlex.split(words)
    except ValueError:
        return [words]


def is_credential(real: str, env: Mapping[str, str]) -> bool:
    places = _places(env.get("HOME", ""), env.get("XDG_CONFIG_HOME", ""), named_by(env))
    return f"{real}/".casefold().startswith(places)


@lru_cache(16)
def _places(home: str, config: str, named: tuple[str, ...]) -> tuple[str, ...]:
    homes = filter(None, (home, os.path.expanduser("~")))
    places = [*filter(None, named), *(f"{top}/{name}" for top in homes for name in CREDENTIALS)]
    if config:
        settings = (name for name in CREDENTIALS if name.startswith(".config/"))
        places += [config + name.removeprefix(".config") for name in settings]
    return tuple(f"{os.path.realpath(place)}/".casefold() for place in places)
