"""What the `hosts` and `ports` settings let a sandboxed command reach."""

import os
from hashlib import sha256
from pathlib import Path

from events.rule import NETWORK, parse
from tools.files.paths import expand_home
from tools.jobs.job import Openings
from tools.jobs.launcher.network import BRIDGE_PORT, PROXY_PORT
from tools.jobs.ports import listening
from tools.tool import Context

_LOCAL = "localhost,127.0.0.1,::1,0.0.0.0"


def proxy_variables(*, bridged: bool) -> dict[str, str]:
    proxy = f"http://127.0.0.1:{BRIDGE_PORT if bridged else PROXY_PORT}"
    return {
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), proxy),
        **dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), proxy),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), _LOCAL),
        "NODE_USE_ENV_PROXY": "1",
    }


def users_ports() -> list[int]:
    """Blocking. The TCP ports on which something of the user's listens."""
    return sorted(set(listening().values()))


def openings_of(context: Context) -> Openings:
    ports = {int(entry) for entry in _ports(context) if entry.isdecimal()}
    hosts = [] if _denies_network(context) else list(context.hosts)
    return Openings(hosts, sorted(ports), str(_refusals(context)) if hosts else "")


def open_sockets(context: Context) -> list[str]:
    """Blocking. The real paths of those that are listed."""
    named = (expand_home(entry, context.env) for entry in _ports(context) if not entry.isdecimal())
    return [path for path in map(os.path.realpath, named) if Path(path).is_socket()]


def take_refusals(context: Context) -> dict[str, str]:
    """Blocking. The hosts that the agent was refused since this was last asked, each with why."""
    if not context.hosts:
        return {}
    file = _refusals(context)
    try:
        taken = file.rename(file.with_suffix(f".{context.job}"))
    except FileNotFoundError:
        return {}
    rows = [line.split(" ", 2) for line in taken.read_text().splitlines()]
    taken.unlink()
    return {row[0]: row[2] for row in rows if len(row) == 3}


def _ports(context: Context) -> tuple[str, ...]:
    return () if context.remote or _denies_network(context) else context.ports


def _denies_network(context: Context) -> bool:
    rules = (parse(text, context.path_tools) for text in context.deny)
    return any(rule.name == NETWORK and rule.pattern is None for rule in rules)


def _refusals(context: Context) -> Path:
    agent = sha256((context.agent or context.job).encode()).hexdigest()[:16]
    return Path(context.home, "launcher", f"refused-{agent}")
