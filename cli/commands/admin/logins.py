"""`orq login` and `orq logout`, for MCP servers that use OAuth."""

import threading
import webbrowser

import click

from cli.client.api import Client
from cli.options import options
from cli.terminal.output import report, say
from projections.wire import routes
from projections.wire.logins import ServerAct


@click.argument("server")
@click.option("--open/--no-open", "open_browser", default=True, help="Open the page in a browser.")
def login(server: str, open_browser: bool) -> None:
    """Log in to an MCP server in your browser. Its tokens are renewed from then on."""
    client = Client(options.folder)
    act = ServerAct(server=server, **client.caller())
    started = client.ask(routes.LOGIN, act)
    say(f"To log in to {started.url}, open this in a browser on this machine:\n{started.open}")
    if open_browser:  # some browsers return only when they are closed
        threading.Thread(target=webbrowser.open, args=[started.open], daemon=True).start()
    done = client.ask(routes.AWAIT_LOGIN, act)
    report(done, done.text)


@click.argument("server")
def logout(server: str) -> None:
    """Revoke and delete an MCP server's tokens."""
    client = Client(options.folder)
    done = client.ask(routes.LOGOUT, ServerAct(server=server, **client.caller()))
    report(done, done.text)
