"""Measures orq against its targets. Exits 1 if one is missed or could not be measured.

Run: make bench [ARGS="ROW..."], on Linux, with nothing else running.
"""

import argparse
import dataclasses
import json
import os
import platform
import re
import subprocess
import sys
import traceback
from pathlib import Path

import chat
import clients
import crowds
import evidence
import features
import large_log
import protocols
import scripts
import side_by_side
import turns
from rig import HERE, Figure

ROWS = {
    row.__name__: row
    for row in (
        *(side_by_side.agents, turns.peers, turns.fanout, turns.size, turns.tokens),
        *(clients.commands, clients.cold, clients.calls),
        *(large_log.large_log, large_log.long_session, evidence.search_and_why),
        *(crowds.wake, crowds.tree, crowds.wide_turn, crowds.rest, crowds.streaming),
        *(chat.first_task, chat.keys, chat.drawing),
        protocols.protocols,
        features.features,
        *scripts.ROWS,
    )
}
RESULTS = HERE / "results.json"
PAGE = HERE.parent / "docs/performance.md"
HEAD = ["measure", "figure", "target", "", "detail"]


def line(cells):
    return f"| {' | '.join(cells)} |"


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{os.cpu_count()} cores ({model[1] if model else platform.machine()}), "
        f"{gibibytes:.0f} GiB, Linux, Python {platform.python_version()}"
    )


def measure(name):
    """A row's figures, printed as they come. Nothing, if it could not be measured."""
    figures = []
    try:
        for figure in ROWS[name]():
            print(line([name, *figure.cells()]), flush=True)
            figures.append(dataclasses.asdict(figure) | {"verdict": figure.verdict})
    except Exception:
        print(f"{name} could not be measured:\n{traceback.format_exc()}", file=sys.stderr)
        return []
    return figures


def publish(results):
    """Rewrites the page's table and its plot."""
    table = [line(["row", *HEAD]), line(["---"] * (len(HEAD) + 1))]
    for name in ROWS:
        for index, fields in enumerate(results.get(name, [])):
            figure = Figure(**{key: value for key, value in fields.items() if key != "verdict"})
            table.append(line(["" if index else f"`{name}`", *figure.cells()]))
    before, _, after = PAGE.read_text().split("<!-- figures -->")
    text = "\n".join(["", f"Measured on {machine()}.", "", *table, "", ""])
    PAGE.write_text("<!-- figures -->".join([before, text, after]))
    if turns.CPU_BY_PEER.exists():
        plot = [turns.PEERS / "plot.py", turns.CPU_BY_PEER, PAGE.with_suffix(".svg")]
        subprocess.run([turns.PEERS_PYTHON, *plot], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(ROWS)}")
    parser.add_argument("--docs", action="store_true", help=f"put the figures in {PAGE.name}")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}. There are: {' '.join(ROWS)}")
    print(f"{machine()}, load {os.getloadavg()[0]:.1f}")
    results, failed = {}, []
    for name in options.rows or ROWS:
        figures = measure(name)
        if not figures or any(figure["verdict"] == "missed" for figure in figures):
            failed.append(name)
        results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        results[name] = figures
        RESULTS.write_text(json.dumps(results, indent=1, ensure_ascii=False))
    if options.docs:
        publish(results)
    print(f"Missed or not measured: {' '.join(failed) or 'nothing'}. As JSON: {RESULTS}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
