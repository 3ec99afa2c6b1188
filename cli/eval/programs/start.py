"""Starts a program in the sandbox, in whichever folder the daemon chose: a copy or an attempt's.

Run as `python -m cli.eval.programs.start PLAN ARGUMENTS...`, with the request's environment.
"""

import os
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tools.jobs.launcher import namespaces
from tools.jobs.launcher.network import Network
from tools.jobs.openings import openings_of, proxy_variables
from tools.sandbox.confine import launch
from tools.tool import Context, ToolError

LOOPBACK = ("localhost", "127.0.0.1", "::1")
REFUSALS = "refused"  # beside the plan: the hosts that it could not reach


class Plan(msgspec.Struct, kw_only=True):
    """It holds no key: those stay in the environment."""

    program: str
    path: str  # PATH, without the script that leads here
    context: Context
    mounts: list[str]  # more options of bubblewrap
    addresses: list[tuple[str, int]] | None  # its model's; None opens the whole network


def main(file: Path, arguments: list[str]) -> int:
    plan, folder = msgspec.json.decode(file.read_bytes(), type=Plan), os.getcwd()
    context = replace(
        plan.context,
        folder=folder,
        env={**os.environ, "PATH": plan.path},
        isolated=folder != plan.context.project,
    )
    home = file.with_name("homes") / os.path.basename(folder)
    home.mkdir(parents=True, exist_ok=True)
    argv, env = launch(context, home, network=plan.addresses is None)
    end = argv.index("--chdir")
    argv[end:end] = plan.mounts
    if plan.addresses is not None:
        _join_own_network(argv[0], context, plan.addresses, file.with_name(REFUSALS))
        argv.remove("--unshare-net")
        env |= proxy_variables(bridged=False)
    words = [*argv, 'exec "$0" "$@"', plan.program, *arguments]
    return subprocess.run(words, cwd="/", env=env).returncode


def _join_own_network(
    bwrap: str, context: Context, addresses: list[tuple[str, int]], refusals: Path
) -> None:
    """It reaches what an agent's command does, and these addresses, until this process ends."""
    openings = openings_of(context)
    ports = {*openings.ports, *(port for host, port in addresses if host in LOOPBACK)}
    hosts = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in addresses]
    namespaces.gain_privilege(bwrap)
    network = Network()
    network.open({"hosts": [*openings.hosts, *hosts], "ports": ports, "refusals": str(refusals)})
    namespaces.join(network.namespace)


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
    except (ToolError, OSError) as error:
        sys.exit(f"The eval's sandbox did not start: {error}")
