"""Serves a script's replies on loopback, in all three protocols, and prints its address."""

import argparse
import asyncio
import json
import signal
import sys
from pathlib import Path

from cli.demo.scripted.script import load
from cli.demo.scripted.server import ScriptedModel


async def serve(model: ScriptedModel, port: int, as_json: bool) -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    url = await model.start(port)
    print(json.dumps({"url": url}) if as_json else url, flush=True)
    await stopped.wait()
    await model.stop()


def main() -> int:
    parser = argparse.ArgumentParser(prog="orq scripted", description=__doc__)
    parser.add_argument("script", type=Path)
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    parser.add_argument("--pace", type=float, default=0, help="seconds between pieces of a reply")
    parser.add_argument("--json", action="store_true", help="print the address as JSON")
    options = parser.parse_args()
    try:
        script = load(options.script)
    except (OSError, ValueError, RecursionError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        print(f"orq: {options.script} cannot be used as a script: {why}", file=sys.stderr)
        return 2
    try:
        asyncio.run(serve(ScriptedModel(script, options.pace), options.port, options.json))
    except (OSError, OverflowError) as error:
        print(f"Port {options.port} cannot be used: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
