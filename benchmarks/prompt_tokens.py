"""What orq's own words cost: real requests of a real daemon, counted with llama.cpp's tokenizer.

Usage: python benchmarks/prompt_tokens.py, after `.ci/llama "$ORQ_TEST_TOOLS/llama"`.
"""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from harness import TOOLS, Daemon, ModelServer, Orq, call

LLAMA = TOOLS / "llama"
ERRAND = "Which function validates the date, and what does it reject?"


def tokens(*parts):
    """Text counts as it is, and a tool's definition as the JSON that is sent."""
    compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
    text = "\n".join(part if isinstance(part, str) else compact(part) for part in parts)
    command = [LLAMA / "env/bin/llama-tokenize", "-m", LLAMA / "model.gguf", "--stdin", "--ids"]
    done = subprocess.run([*command, "--no-escape"], input=text, capture_output=True, text=True)
    done.check_returncode()
    return len(json.loads(done.stdout))


def first_requests():
    with TemporaryDirectory() as folder, closing(ModelServer()) as model:
        model.on("go", call("delegar", encargo=ERRAND), "done")
        model.on(ERRAND, "parse_day")
        orq = Orq(Daemon(Path(folder)), model, Path(folder), "project")
        try:
            orq.send("go", "Ana")
        finally:
            orq.daemon.stop()
        return model.requests[:2]


def main():
    agent, subagent = first_requests()
    [delegar] = [tool for tool in agent.body.tools if tool["name"] == "delegar"]
    rows = [
        ("delegar's definition", 150, [delegar]),
        ("a subagent's first request", 500, [*subagent.body.tools, subagent.system, ERRAND]),
        ("an agent's system prompt and tools", 2000, [*agent.body.tools, agent.system]),
    ]
    counts = [(name, tokens(*parts), target) for name, target, parts in rows]
    for name, count, target in counts:
        print(f"{name:36}{count:5} tokens (target: under {target})")
    return any(count >= target for _, count, target in counts)


if __name__ == "__main__":
    if not (LLAMA / "model.gguf").exists():
        sys.exit(f"There is no tokenizer. Run: .ci/llama {LLAMA}")
    sys.exit(main())
