"""The command lines with which orq starts a part of itself."""

import sys

# -E and -P: neither PYTHONPATH nor the current folder can put a project's modules before orq's.
_PYTHON = (sys.executable, "-EP")
ORQ = (*_PYTHON, "-c", "from cli.main import main; main()")


def module_command(module: str, *words: str) -> list[str]:
    return [*_PYTHON, "-m", module, *words]
