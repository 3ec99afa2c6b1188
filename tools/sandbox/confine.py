"""Words a shell line so that it runs in the OS sandbox, for a caller outside the daemon.

It reads a `Context` as JSON, and prints the arguments that the line follows, and its environment.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from tools.jobs.env import unconfined
from tools.sandbox import bwrap
from tools.sandbox.home import PrivateHome
from tools.sandbox.policy import policy_for
from tools.tool import Context, ToolError


def launch(context: Context, scratch: Path, *, network: bool) -> tuple[list[str], dict[str, str]]:
    if not (bash := bwrap.program("bash")):
        raise ToolError("bash is not installed.")
    shell = [bash, "--norc", "-c", "--"]
    if not context.sandbox:
        return shell, unconfined(context)
    if problem := bwrap.problem():
        raise ToolError(problem)
    policy = policy_for(context, writes=True, network=network)
    # A home of its own, so that nothing an agent left there bears on the result.
    box = bwrap.build(context, replace(policy, home=PrivateHome(context, scratch)), launched=False)
    return [bwrap.program("bwrap"), *box.options, *shell], box.env


if __name__ == "__main__":
    given = msgspec.json.decode(sys.stdin.buffer.read(), type=Context)
    try:
        print(json.dumps(launch(given, Path(sys.argv[1]), network=sys.argv[2] == "network")))
    except ToolError as error:
        sys.exit(str(error))
