"""How a small local model does in orq and in mini-swe-agent. docs/performance.md has the set-up.

Usage: python benchmarks/small_model/run.py URL OUT --orq PROGRAM | --mini PROGRAM

OUT gets the tasks as `orq eval` folders, and each run's copy and transcript.
"""

import argparse
import json
import shutil
import subprocess
import textwrap
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cli.eval.stats import wilson

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "cli/eval/demo-files"
MAX_TURNS = 8
MAX_OUTPUT = 400  # tokens a turn
SLOTS = 4
TEST = "import unittest\n\n\nclass Hidden(unittest.TestCase):\n    def test_it(self):\n"


def write_tasks(split, folder):
    if split == "examples":
        shutil.copytree(EXAMPLES, folder)
        return
    for name, task in tomllib.loads((HERE / "tasks.toml").read_text())[split].items():
        test = textwrap.indent(f"exec({task['test']!r}, {{}})\n", " " * 8)
        files = {
            "task.toml": f"request = {json.dumps(task['request'])}\n"
            'check = "python3 -m unittest"\neditable = ["*.py"]\n',
            "hidden/test_hidden.py": TEST + test,
            **{f"repo/{path}": text for path, text in task["files"].items()},
            **{f"solution/{path}": text for path, text in task["solution"].items()},
        }
        for path, text in files.items():
            (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / path).write_text(text)


def output(words, folder, env):
    quiet = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    return subprocess.run(words, cwd=folder, env=env, **quiet).stdout


def confined(folder):
    """mini-swe-agent has no sandbox of its own, and a check runs the model's code."""
    hidden = ["--tmpfs", "/tmp", "--tmpfs", folder.parents[1], "--tmpfs", HERE]
    system = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-pid"]
    return ["bwrap", *system, *hidden, "--bind", folder, folder, "--die-with-parent"]


def with_orq(program, request, copy, env):
    """Whether the first turn made a call that names a tool and fits its schema."""
    send = [program, "send", "--new", "--json", "--yes", "--max-turns", str(MAX_TURNS)]
    usage = output([program, "send", "--help"], copy, env)
    if "--unattended" in usage:  # the first release lacks it
        send.append("--unattended")
    session = json.loads(output([*send, request], copy, env))["session"]
    log = output([program, "replay", session, "--json"], copy, env)
    (copy.parent / "transcript.jsonl").write_text(log)
    events = [json.loads(line) for line in log.splitlines()]
    first = next(event for event in events if event["type"] == "model_turn")
    calls = {block["id"] for block in first["content"] if block["type"] == "tool_use"}
    results = [e for e in events if e["type"] == "tool_returned" and e["call"] in calls]
    return any(not result["text"].startswith("Error (schema)") for result in results)


def with_mini(program, request, copy, env):
    """Its own mini.yaml, with the settings that its guide to local models names."""
    transcript = copy.parent / "transcript.json"
    settings = [
        "mini.yaml",
        f"agent.step_limit={MAX_TURNS}",
        f"model.model_kwargs.api_base={env['ANTHROPIC_BASE_URL']}/v1",
        f"model.model_kwargs.max_tokens={MAX_OUTPUT}",
    ]
    words = [program, "-y", "--exit-immediately", "-m", "openai/small", "-o", transcript]
    words += [word for setting in settings for word in ("-c", setting)]
    own = {"MSWEA_CONFIGURED": "1", "MSWEA_COST_TRACKING": "ignore_errors", "HOME": "/tmp"}
    own |= {"OPENAI_API_KEY": "dummy", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    output([*confined(copy.parent), *words, "-t", request], copy, env | own)
    run = json.loads(transcript.read_text())
    if run["info"]["exit_status"] not in ("Submitted", "LimitsExceeded", "RepeatedFormatError"):
        raise RuntimeError(f"The run broke off: see {transcript}")
    _system, _task, first, *_ = run["messages"]
    return bool(first["extra"].get("actions"))


def is_solved(task, copy, check, env):
    """The task's own tests, over what the agent left."""
    judged = shutil.copytree(copy, copy.parent / "judged", ignore=shutil.ignore_patterns("test*"))
    for test in [*task.glob("repo/test*"), *task.glob("hidden/*")]:
        shutil.copy(test, judged)
    words = ["timeout", "60", *confined(copy.parent), "sh", "-c", f"{check} 2>&1"]
    return output(words, judged, env).endswith("\nOK\n")


def attempt(task, folder, options, env):
    copy = shutil.copytree(task / "repo", folder / "project")
    commit = "git init -qb main && git add . && git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(commit, shell=True, cwd=copy, env=env, check=True)
    fields = tomllib.loads((task / "task.toml").read_text())
    agent = with_orq if options.orq else with_mini
    valid = agent(options.orq or options.mini, fields["request"].strip(), copy, env)
    solved = is_solved(task, copy, fields["check"], env)
    print(f"{folder.name:16} valid first call: {valid!s:6} solved: {solved}", flush=True)
    return valid, solved


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="of llama-server")
    parser.add_argument("out", type=lambda path: Path(path).resolve(), help="a new folder")
    program = parser.add_mutually_exclusive_group(required=True)
    program.add_argument("--orq", type=shutil.which)
    program.add_argument("--mini", type=shutil.which)
    parser.add_argument("--tasks", choices=("held-out", "tuning", "examples"), default="held-out")
    parser.add_argument("--only", nargs="+", metavar="TASK")
    options = parser.parse_args()
    out = options.out
    (out / "home").mkdir(parents=True)
    write_tasks(options.tasks, out / "tasks")
    tasks = sorted(path.parent for path in out.glob("tasks/*/task.toml"))
    tasks = [task for task in tasks if not options.only or task.name in options.only]
    env = {
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "HOME": str(out / "home"),
        "ORQ_HOME": str(out / "state"),
        "ORQ_MODEL": "small",
        "ORQ_MODEL_MAX_OUTPUT": str(MAX_OUTPUT),
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": options.url,
    }
    try:
        with ThreadPoolExecutor(SLOTS) as pool:
            runs = [pool.submit(attempt, t, out / "runs" / t.name, options, env) for t in tasks]
    finally:
        if options.orq:
            output([options.orq, "daemon", "stop"], out, env)
    valid, solved = zip(*(run.result() for run in runs), strict=True)
    for name, passed in (("valid first call", sum(valid)), ("solved", sum(solved))):
        low, high = wilson(passed, len(tasks))
        print(f"{name}: {passed} of {len(tasks)} ({low:.0%} to {high:.0%})")


if __name__ == "__main__":
    main()
