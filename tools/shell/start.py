"""Starts a line: in the sandbox and the agent's network, or outside them if its plan says so."""

import os
import re
from dataclasses import dataclass, replace

from events.rule import NETWORK
from events.values import Plan
from tools.jobs import background, openings
from tools.jobs.env import unconfined
from tools.jobs.job import Job, Order, Place
from tools.sandbox import bwrap
from tools.sandbox.policy import denies_changes
from tools.shell import outside, sandboxed
from tools.tool import Context, ToolError

ALONE = "alone"  # a file of the job's: its network is its own, and not the agent's
BRIDGED = "bridged"  # another: it reaches the user's network from the agent's
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
# Such a line would see the traps that report a pipe's statuses.
_TRACES = re.compile(r"\btrap\b|\bset +-\w*[xv]|xtrace|BASH_COMMAND")


@dataclass(frozen=True)
class Command:
    line: str
    seconds: float
    plan: Plan
    context: Context
    red: bool = False
    background: bool = False
    outside: bool = False

    @property
    def confined(self) -> bool:
        return not self.outside and is_confined(self.context)

    @property
    def writes(self) -> bool:
        return not self.plan.read_only and not denies_changes(self.context)

    @property
    def network(self) -> bool:
        """Whether it is on the host's. A check gets that from its plan alone."""
        return self.red or any(need.tool == NETWORK for need in self.plan.needs)

    @property
    def changes_hooks(self) -> bool:
        """Whether the user was asked about that, and agreed."""
        return any(need.kind == "change" and need.guard == "outside" for need in self.plan.needs)


def is_confined(context: Context) -> bool:
    return context.sandbox and not bwrap.problem()


def start(command: Command, job: Job) -> None:
    """Blocking."""
    line, context = command.line, command.context
    if not os.path.isdir(context.folder):
        raise ToolError(f"The command was not run: the folder {context.folder} is gone.")
    if not (bash := bwrap.program("bash")):
        raise ToolError("The command was not run: bash is not installed.")
    job.create()
    order = Order(
        line=line,
        seconds=command.seconds,
        writes=not command.plan.read_only,
        background=command.background,
        watch_pipes=bool(_PIPE.search(line)) and not _TRACES.search(line),
    )
    place, opened = Place([bash], context.folder), None
    if command.confined:
        # A check needs its agent's server too, so the user's network is brought to it.
        bridged = command.network and not command.red and _serves(context)
        network = command.network and not bridged
        box = sandboxed.before(
            context,
            line,
            job.folder,
            writes=command.writes,
            network=network,
            hooks_may_change=command.changes_hooks,
        )
        opened, env = None if network else openings.openings_of(context), box.env
        if bridged:
            order.bridged = openings.users_ports()
            (job.folder / BRIDGED).touch()
        if bridged or (opened and opened.hosts):
            env = env | openings.proxy_variables(bridged=bridged)
        in_sandbox(replace(box, env=env), context, order, place)
    elif command.outside:
        place.env = outside.environment_of(context)
    elif context.sandbox and not any(need.guard == "unsandboxed" for need in command.plan.needs):
        raise ToolError(f"The command was not run: {bwrap.problem()}")
    else:
        place.env = unconfined(context)
    if command.background:
        secrets = sandboxed.secrets(context)
        background.register(job, context, line, own_network=opened is not None, secrets=secrets)
    joined = job.start(order, place, context.agent, opened)
    if opened and not joined and (command.background or opened.hosts or opened.ports):
        (job.folder / ALONE).touch()


def in_sandbox(box: bwrap.Sandbox, context: Context, order: Order, place: Place) -> None:
    """Blocking. Makes the order and the place those of a command in that sandbox."""
    variables = [word for pair in box.env.items() for word in ("--setenv", *pair)]
    place.argv = [bwrap.program("bwrap"), *place.argv]
    place.options = [*box.options, *variables]
    place.overlays, order.watched = box.overlays, box.watched


def _serves(context: Context) -> bool:
    own = background.listed(context.home, context.agent)
    return any(one.about.own_network and one.ports() for one in own)
