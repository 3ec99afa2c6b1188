"""Draws each peer's CPU a turn as bars: `plot.py FIGURES.json PICTURE`."""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

PEERS = {
    "orq": ("orq", "#0969da"),
    "sdk-aiohttp": ("bare SDK loop, nothing stored", "#c4cad1"),
    "langgraph-tuned": ("LangGraph, tuned", "#8c959f"),
    "dbos-tuned": ("Pydantic AI with DBOS, tuned", "#57606a"),
}

pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "orq", "font.size": 10}
cpu = json.loads(Path(sys.argv[1]).read_text())
figure, axes = pyplot.subplots(figsize=(8, 5), layout="constrained")
for index, (peer, (label, colour)) in enumerate(PEERS.items()):
    bars = {row + index * 0.21: ms[peer] for row, ms in enumerate(cpu.values()) if peer in ms}
    drawn = axes.barh(list(bars), list(bars.values()), 0.19, label=label, color=colour)
    axes.bar_label(drawn, fmt="%.1f", padding=3, fontweight="bold" if peer == "orq" else None)
axes.set_yticks([row + 0.3 for row in range(len(cpu))], list(cpu))
axes.invert_yaxis()
axes.tick_params(left=False)
axes.spines[["top", "right"]].set_visible(False)
axes.set_xlabel("CPU milliseconds a model turn (less is better)")
axes.legend(frameon=False, loc="upper right")
figure.savefig(sys.argv[2], metadata={"Date": None, "Creator": None})
