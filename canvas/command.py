"""`orq canvas`. The server is imported only when it runs."""

from importlib.util import find_spec
from pathlib import Path

import click

from cli.errors import missing_extra
from cli.options import options
from events.home.paths import project_of


@click.option("--open/--no-open", "open_browser", default=True, help="Open the page in a browser.")
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    default=0,
    help="The port on 127.0.0.1; 0 for any free one.",
)
def canvas(open_browser: bool, port: int) -> None:
    """Open the project's live canvas in a browser, and serve it until Ctrl-C.

    The address carries a secret: whoever has it can run commands as you.
    """
    folders = libraries()
    import asyncio

    from canvas.server.app import serve

    asyncio.run(serve(project_of(options.folder), folders, port, open_browser))


def libraries() -> dict[str, Path]:
    """The folders of the shell's scripts, by their address. These packages are never imported."""
    return {
        "xterm": _folder_of("trame_xterm") / "module/serve",
        "vue": _folder_of("trame_client") / "module/vue3-www",
    }


def _folder_of(name: str) -> Path:
    package = find_spec(name)
    if not (package and package.origin):
        raise missing_extra("The canvas", "canvas")
    return Path(package.origin).parent
