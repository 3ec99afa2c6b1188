"""Each coding agent: its command line, its settings for a local model, and its tools' names."""

import json
from dataclasses import dataclass

MODEL = "claude-sonnet-5-6"


@dataclass
class Contender:
    words: list  # the task follows them
    shell: tuple  # a tool and its argument
    reader: tuple | None = None  # without one, it reads with `cat`
    shell_in_script: bool = False

    def call(self, kind, path, line):
        if kind == "read" and self.reader:
            return self.reader[0], {self.reader[1]: path}
        tool, arguments = self.shell[0], {self.shell[1]: f"cat {path}" if kind == "read" else line}
        if self.shell_in_script:
            return "exec", f"text(await tools.{tool}({json.dumps(arguments)}))"
        return tool, arguments


def contenders(installed, orq):
    npm, named = f"{installed}/node_modules", f"anthropic/{MODEL}"
    claude = [f"{npm}/@anthropic-ai/claude-code-linux-x64/claude", "--model", MODEL, "-p"]
    claude += ["--allowedTools", "Bash", "--permission-mode", "acceptEdits"]
    sandbox = json.dumps({"sandbox": {"enabled": True, "failIfUnavailable": True}})
    claudes_tools = ("Bash", "command"), ("Read", "file_path")
    return {
        "orq": Contender(
            [orq, "send", "--yes", "--quiet", "--model", MODEL, "--max-turns", "1000"],
            ("ejecutar", "comando"),
            ("leer", "ruta"),
        ),
        "Claude Code": Contender(claude, *claudes_tools),
        "Claude Code, sandboxed": Contender([*claude, "--settings", sandbox], *claudes_tools),
        "Codex": Contender(
            [f"{npm}/.bin/codex", "exec", "--sandbox", "workspace-write"],
            ("exec_command", "cmd"),
            shell_in_script=True,
        ),
        "OpenCode": Contender(
            [f"{npm}/opencode-linux-x64/bin/opencode", "run", "--model", named],
            ("bash", "command"),
            ("read", "filePath"),
        ),
        "pi": Contender(
            [f"{npm}/.bin/pi", "--model", named, "-p"], ("bash", "command"), ("read", "path")
        ),
    }


def variables(url):
    unused = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return {f"OPENCODE_DISABLE_{feature}": "1" for feature in unused} | {
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "PI_OFFLINE": "1",
    }


def home_files(url):
    codex = f"""\
model_provider = "local"
analytics.enabled = false

[model_providers.local]
name = "local"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "ANTHROPIC_API_KEY"
"""
    opencode = {"options": {"baseURL": f"{url}/v1"}, "models": {MODEL: {}}}
    return {
        ".codex/config.toml": codex,
        ".pi/agent/models.json": json.dumps({"providers": {"anthropic": {"baseUrl": url}}}),
        ".config/opencode/opencode.json": json.dumps({"provider": {"anthropic": opencode}}),
    }
