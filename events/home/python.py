"""How orq starts a part of itself."""

import sys

# -E and -P: neither PYTHONPATH nor the current folder can put a project's modules before orq's.
_PYTHON = (sys.executable, "-EP")
ORQ = (*_PYTHON, "-c", "from cli.main import main; main()")


def module_command(module: str, *words: str) -> list[str]:
    return [*_PYTHON, "-m", module, *words]


def import_msgspec_lightly() -> None:
    """It takes `typing_extensions` if that is there, which is a third of its time and memory."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            import msgspec  # noqa: F401
        finally:
            del sys.modules["typing_extensions"]
