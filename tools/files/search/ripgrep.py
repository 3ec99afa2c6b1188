"""Finds ripgrep, which `buscar` runs and commands have on their PATH."""

import os
import shutil
import sys
import sysconfig
from functools import cache


@cache
def find_ripgrep() -> str | None:
    """orq's own copy comes first: an application's scripts are seldom on PATH."""
    folders = (os.path.dirname(sys.executable), sysconfig.get_path("scripts"), *os.get_exec_path())
    found = shutil.which("rg", path=os.pathsep.join(filter(os.path.isabs, folders)))
    return os.path.realpath(found) if found else None
