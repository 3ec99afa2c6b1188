"""Guards what no mount can: links, and files that are yet to be."""

import os

MAX_NEW_CONFIG_BYTES = 4096
INERT_GIT_SETTINGS = (
    *(b"[core]", b"repositoryformatversion", b"filemode", b"bare", b"logallrefupdates"),
    *(b"ignorecase", b"symlinks", b"[user]", b"name", b"email"),
)


def is_inert(path: str) -> bool:
    """Whether it is only what a plain `git init` makes."""
    name = os.path.basename(path)
    if os.path.islink(path):
        return False
    if os.path.isdir(path):
        return name == ".git" or all(entry.endswith(".sample") for entry in os.listdir(path))
    if name != "config" or not os.path.isfile(path) or os.stat(path).st_size > MAX_NEW_CONFIG_BYTES:
        return False
    with open(path, "rb") as file:
        return all(line.split(b"=")[0].strip() in INERT_GIT_SETTINGS for line in file)


def set_aside(watched: dict[str, str]) -> list[str]:
    """No mount can guard a link, or a file that is yet to be. What appeared there is renamed."""
    moved = []
    for path, link in watched.items():
        if not os.path.lexists(path):
            continue
        try:
            kept = os.readlink(path) == link if os.path.islink(path) else is_inert(path)
        except OSError:
            kept = False
        if not kept:
            os.chmod(folder := os.path.dirname(path), os.stat(folder).st_mode | 0o700)
            os.rename(path, aside := f"{path}.untrusted-{os.urandom(3).hex()}")
            moved.append(aside)
    return moved
