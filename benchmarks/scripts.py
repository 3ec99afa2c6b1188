"""Rows whose figures come from the scripts beside this one, each of which also runs alone."""

import re
import subprocess
import sys
import tempfile

from rig import HERE, TOOLS, Figure, ratio, require, scrubbed

NUMBER = r"([-+]?[\d.]+)"


def output_of(script, *words):
    with tempfile.TemporaryDirectory() as home:
        env = scrubbed(home) | {"ORQ_TEST_TOOLS": str(TOOLS)}
        line = [sys.executable, "-P", HERE / script, *words]
        done = subprocess.run(line, env=env, text=True, stdout=subprocess.PIPE)
    require(done.returncode == 0, f"{script} to succeed:\n{done.stdout}")
    return done.stdout


def found(pattern, output):
    """For each match, its groups. `#` is a number, and `@` any text."""
    regex = pattern.replace("#", NUMBER).replace("@", "(.+?)")
    matches = [match.groups() for match in re.finditer(regex, output, re.MULTILINE)]
    require(matches, f"a line like {pattern!r} in:\n{output}")
    return [[float(g) if re.fullmatch(NUMBER, g) else g for g in groups] for groups in matches]


def install(tool):
    subprocess.run(["bash", HERE.parent / ".ci" / tool, TOOLS / tool], check=True)


def files():
    output = output_of("file_tools.py")
    *whole, (_, cut_short, _) = found("buscar '@': # s, rg # s", output)
    for pattern, ours, theirs in whole:
        measure = f"`buscar` for `{pattern.strip()}` in 50,000 files, against `rg`"
        yield ratio(measure.replace("\\\\", "\\"), ours, theirs, "≤ 1.3")
    # No ratio: `rg` alone prints every match, which is not the same work.
    measure = "`buscar` for a word in each of those files, which stops at a full page"
    yield Figure(measure, cut_short * 1000, "ms")
    (_, less), (seconds, more) = found("MB: # s, peak memory #", output)
    measure = "Peak memory of `leer` at the end of a 1 GB file, against 100 MB (5% for noise)"
    yield ratio(measure, more, less, "≤ 1.05", "MiB")
    yield Figure("Time of that `leer`", seconds, "s")


def history():
    output = output_of("history.py")
    [[ours, theirs]] = found("clean files: # ms, git status # ms", output)
    measure = "The first change in a clean checkout of 50,000 files, against `git status`"
    yield ratio(measure, ours / 1000, theirs / 1000, "≤ 3")
    for kind, ours in found("in (untracked|ignored) files: # ms", output):
        yield Figure(f"The first change among 50,000 {kind} files", ours / 1000, "s")
    for case, ours, theirs in found("^a command @: # ms, git status # ms", output):
        measure = f"What history adds there to a command {case}, against `git status`"
        yield ratio(measure, ours / 1000, theirs / 1000, "≤ 3")
    [[large, small]] = found("an edit: # ms, and # ms", output)
    measure = "An edit there, against a tree of 20 files (10% for noise)"
    yield ratio(measure, large / 1000, small / 1000, "≤ 1.1")


def month():
    output = output_of("month.py")
    [[before, after, seconds]] = found("State: # MB, then # MB; gc: # s", output)
    measure = "The state folder after 200 requests that change a 20 MB file, and `orq gc`"
    yield Figure(measure, after, "MB", detail=f"{before:,.0f} MB before; gc took {seconds:g} s")
    [[total, small, large]] = found("Of # requests, # can undo their source file and #", output)
    measure, detail = (
        "Of those, requests that can undo their source file",
        f"{large:g} also the large one",
    )
    yield Figure(measure, 100 * small / total, "%", "≥ 100", detail)


def canvas():
    output = output_of("canvas.py")
    [[median, slow]] = found("median # ms, 95th percentile #", output)
    yield Figure("Canvas: event to screen", median, "ms", "≤ 100", f"95th percentile {slow:g} ms")
    for scene, *rates in found("^@: dragging a panel # fps.*, the canvas #", output):
        yield Figure(f"Canvas: dragging, {scene}", min(rates), "fps", "≥ 50")
    for state, whole, page in found("daemon @: # s from .*, # s of it", output):
        measure = f"Canvas: the page opening a session of 100,000 events, daemon {state}"
        yield Figure(measure, page, "s", "≤ 2", f"{whole:g} s with the canvas's own start")


def workers():
    install("temporal")
    output = output_of("workers.py")
    for name, added in found(r"^  @ +\d+ ms local +\d+ ms remote +# ms", output):
        yield Figure(f"What a worker adds to a call: {name}", added, "ms", "≤ 200")
    yield Figure(
        "A team on 4 workers, times sooner than on 1", *found("#x sooner", output)[0], "x", "≥ 3.2"
    )


def prompts():
    install("llama")
    for name, count, most in found(
        r"^@ +# tokens \(target: under #", output_of("prompt_tokens.py")
    ):
        yield Figure(f"Tokens of {name}", count, "", f"≤ {most - 1:g}")


def floods():
    for case, megabytes in found("^@: # MB on", output_of("floods.py")):
        yield Figure(f"Memory added when {case}", megabytes, "MB", "≤ 50")


def faults():
    """Each script fails on any lost or repeated work. `make soak` is the long form."""
    for trial, *words in (
        ("200 kills of the daemon", "soak.py", "--kills=200"),
        ("30% of model calls failing", "outages.py", "--runs=50"),
    ):
        [[done, runs]] = found("runs finished: # of #", output_of(*words))
        measure = f"Team runs that finish, with {trial}"
        yield Figure(measure, 100 * done / runs, "%", "≥ 100", f"{done:g} of {runs:g}")


ROWS = (files, history, month, canvas, workers, prompts, floods, faults)
