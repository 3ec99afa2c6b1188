"""Words a shell line so that it runs in the OS sandbox, for a caller outside the daemon."""

from dataclasses import replace
from pathlib import Path

from tools.jobs.env import unconfined
from tools.sandbox import bwrap, scan
from tools.sandbox.home import PrivateHome
from tools.sandbox.policy import policy_for
from tools.tool import Context, ToolError


def launch(context: Context, scratch: Path, *, network: bool) -> tuple[list[str], dict[str, str]]:
    """Blocking. The arguments that the line follows, and its environment."""
    if not (bash := bwrap.program("bash")):
        raise ToolError("bash is not installed.")
    shell = [bash, "--norc", "-c", "--"]
    if not context.sandbox:
        return shell, unconfined(context)
    if problem := bwrap.problem():
        raise ToolError(problem)
    policy = policy_for(context, writes=True, network=network)
    scan.forget_all()  # the folder is laid anew for each line, so watching it would gain nothing
    # A home of its own, so that nothing an agent left there bears on the result.
    box = bwrap.build(context, replace(policy, home=PrivateHome(context, scratch)), launched=False)
    return [bwrap.program("bwrap"), *box.options, *shell], box.env
