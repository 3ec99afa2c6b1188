"""orq beside Claude Code, Codex, OpenCode and pi: whole process trees, on an instant model."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from rig import BIN, HERE, TOOLS, Figure

INSTALLED = TOOLS / "agents"
RUNS = int(os.environ.get("RUNS", 3))
FILES = 5000
SANDBOXED = ("Claude Code, sandboxed", "Codex")
PEERS = (*SANDBOXED, "Claude Code", "OpenCode", "pi")
WARM = ("read20", "read200", "true20", "write20")
# What is measured: its workloads, their figure, the peers that count, and the target.
MEASURES = {
    "Reply to next request, a command that writes": (["write20"], "gap_ms", SANDBOXED, "≥ 2"),
    "Reply to next request, a command that reads": (["true20"], "gap_ms", SANDBOXED, "≥ 3"),
    "CPU a turn over 20 reads": (["read20"], "turn_cpu_ms", PEERS, "≥ 4"),
    "CPU a turn over 200 reads": (["read200"], "turn_cpu_ms", PEERS, "≥ 7"),
    "CPU of ten agents at once": (["ten"], "cpu_ms", PEERS, "≥ 3"),
    "Peak memory of ten agents at once": (["ten"], "peak_mib", PEERS, "≥ 2"),
    "From the command to the first request, warm": (WARM, "start_ms", PEERS, "≥ 2"),
    "The same, cold": (["cold"], "start_ms", PEERS, ""),
    "Size of the first request": (["cold"], "request_kb", PEERS, ""),
}
UNITS = {"ms": "ms", "mib": "MiB", "kb": "kB"}


def agents():
    subprocess.run([HERE / "agents/install", INSTALLED], check=True)
    runs = {name: [] for name in ("orq", *PEERS)}
    with tempfile.TemporaryDirectory(dir=INSTALLED) as folder:  # some sandboxes hide /tmp
        repository = make_repository(Path(folder, "repository"))
        for name in [*runs] * RUNS:
            runs[name].append(trial(name, repository))

    def figure(name, workloads, key):
        return statistics.median(run[one][key] for run in runs[name] for one in workloads)

    for measure, (workloads, key, peers, target) in MEASURES.items():
        theirs, best = min((figure(peer, workloads, key), peer) for peer in peers)
        ours, unit = figure("orq", workloads, key), UNITS[key.rpartition("_")[2]]
        detail = f"{ours:,.4g} against {theirs:,.4g} {unit} ({best})"
        yield Figure(f"{measure}: times less than the best", theirs / ours, "x", target, detail)


def make_repository(folder):
    for number in range(FILES):
        file = folder / f"d{number // 100}/f{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        text = f"MARK{number}\n" + f"line of file {number} {'lorem ' * 8}\n" * 40
        file.write_text(text[:2047] + "\n")
    commit = "git init -q && git add . && git -c user.name=b -c user.email=b@b commit -qm b"
    subprocess.run(commit, shell=True, cwd=folder, env={"PATH": os.defpath}, check=True)
    return folder


def trial(name, repository):
    """With a new home and a clean checkout. The end of its namespace ends all that it started."""
    isolated = ["unshare", "-npf" if os.getuid() == 0 else "-rnpf", "--mount-proc", "--kill-child"]
    script = [sys.executable, HERE / "agents/trial.py", INSTALLED, BIN / "orq", name]
    with tempfile.TemporaryDirectory(dir=repository.parent) as home:
        path = f"{INSTALLED}/conda/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        options = {"cwd": repository, "env": {"HOME": home, "PATH": path, "LANG": "C.UTF-8"}}
        subprocess.run(["git", "clean", "-fdq"], check=True, **options)
        return json.loads(subprocess.check_output([*isolated, *script], **options))
