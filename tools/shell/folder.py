"""A command line that runs in another folder."""

import re
import shlex

_GOES_ON_AFTER_A_FAILURE = re.compile(r"[;\n]|\|\||(?<![&>])&(?![&>])")


def in_folder(folder: str, command: str) -> str:
    """No part of it runs if the folder cannot be entered."""
    if folder in ("", ".", "./"):
        return command
    target = shlex.quote(f"./{folder}" if folder.startswith("-") else folder)
    if _GOES_ON_AFTER_A_FAILURE.search(command):
        return f"cd {target} && {{ {command}\n}}"
    return f"cd {target} && {command}"
