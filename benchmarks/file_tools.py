"""The file tools through the pipeline: a small read, a wide search, and a page of a huge file."""

import asyncio
import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from events.values import Plan
from tools import buscar, leer, pipeline
from tools.files.search.listing import ripgrep
from tools.tool import Context

SECRETS = ("FAKE-KEY-123456", "FAKE-TOKEN-654321")
SOURCE = "".join(f"def function_{n}(value):\n    return value + {n}\n\n" for n in range(60))


async def call(tool, folder, **arguments):
    context = Context(str(folder), f"{folder}-state", "job", secrets=SECRETS)
    data = json.dumps(arguments).encode()
    plan = await pipeline.inspect(tool, data, context, SECRETS)
    if not isinstance(plan, Plan):
        raise RuntimeError(plan.text)
    outcome = await pipeline.run(tool, data, plan, context, asyncio.Event(), SECRETS, 30_000)
    if outcome.error:
        raise RuntimeError(outcome.text)
    return outcome.text


async def small_read(folder, calls=5_000):
    (folder / "src").mkdir()
    (folder / "src/a.py").write_text(SOURCE)
    await call(leer.TOOL, folder, ruta="src/a.py")
    start = time.process_time()
    for _ in range(calls):
        await call(leer.TOOL, folder, ruta="src/a.py")
    microseconds = (time.process_time() - start) / calls * 1e6
    print(f"leer of {len(SOURCE):,} bytes: {microseconds:.0f} us of CPU")


async def far_page(folder):
    for megabytes in (100, 1_000):
        with (folder / "log").open("w") as file:
            file.writelines(("x" * 99 + "\n") * 10_000 for _ in range(megabytes))
        start = time.perf_counter()
        await call(leer.TOOL, folder, ruta="log", desde=megabytes * 10_000 - 100)
        seconds = time.perf_counter() - start
        # Not ru_maxrss, which a process inherits from the one that started it.
        peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
        print(f"leer at the end of {megabytes:,} MB: {seconds:.2f} s, peak memory {peak:.0f} MiB")


async def wide_search(folder, files=50_000, rounds=7):
    for n in range(files):
        file = folder / f"package{n // 100}/module{n}.py"
        file.parent.mkdir(exist_ok=True)
        file.write_text(SOURCE + f"marker_{n} = 1\n")
    for pattern in ("marker_4242 ", r"marker_\d*00 ", "function_7"):
        ours, alone = [], []
        for _ in range(rounds):
            start = time.perf_counter()
            await call(buscar.TOOL, folder, patron=pattern)
            middle = time.perf_counter()
            subprocess.run([ripgrep(), "-n", pattern, "."], cwd=folder, capture_output=True)
            ours.append(middle - start)
            alone.append(time.perf_counter() - middle)
        mine, theirs = statistics.median(ours), statistics.median(alone)
        print(f"buscar {pattern!r}: {mine:.3f} s, rg {theirs:.3f} s, {mine / theirs:.2f}x")


if __name__ == "__main__":
    for benchmark in (small_read, far_page, wide_search):
        with tempfile.TemporaryDirectory() as name:
            asyncio.run(benchmark(Path(name).resolve()))
