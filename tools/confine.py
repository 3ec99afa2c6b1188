"""Words a shell line so that it runs in the OS sandbox, for a caller outside the daemon.

It reads a `Context` as JSON, and prints the arguments that the line follows, and its environment.
"""

import json
import sys
from pathlib import Path

import msgspec

from tools import sandbox, shell_env
from tools.tool import Context, ToolError


def launch(context: Context, scratch: Path) -> tuple[list[str], dict[str, str]]:
    if not (bash := sandbox.program("bash")):
        raise ToolError("bash is not installed.")
    shell = [bash, "--norc", "-c", "--"]
    if not context.sandbox:
        return shell, shell_env.environment(context)
    if problem := sandbox.problem():
        raise ToolError(problem)
    box = sandbox.build(context, writes=True, network=False, scratch=scratch)
    env = shell_env.sandboxed(context, box.git_settings)
    return [sandbox.program("bwrap"), *box.options, *shell], env


if __name__ == "__main__":
    given = msgspec.json.decode(sys.stdin.buffer.read(), type=Context)
    try:
        print(json.dumps(launch(given, Path(sys.argv[1]))))
    except ToolError as error:
        sys.exit(str(error))
