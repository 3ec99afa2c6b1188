"""Which of a project's files a line would run as code, if it were started there unsandboxed.

Imports cannot be followed, so a line that starts any of the project's code may run all of it.
"""

import os
import re
import shutil
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise

from tools.files.paths import expand_home, within
from tools.git import layout
from tools.shell import words as shell_words
from tools.shell.needs import read_line
from tools.tool import ToolError

# They take code, or settings that name code, from the folder in which they start.
LAUNCHERS = {
    *("npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "deno", "tsx", "ts-node", "corepack"),
    *("uv", "pipx", "poetry", "pipenv", "pdm", "hatch", "rye", "pixi", "conda", "fastmcp"),
    *("cargo", "go", "dotnet", "mvn", "mvnw", "gradle", "gradlew", "bundle", "composer", "mix"),
    *("make", "just", "task", "mise", "nix", "direnv", "compose", "docker-compose", "rake"),
    *("pytest", "unittest", "tox", "nox", "mypy", "pylint", "flake8", "pre-commit", "rubocop"),
    *("eslint", "prettier", "stylelint", "jest", "vitest", "mocha", "lint-staged", "rspec"),
}
SHELLS = {"sh", "bash", "dash", "zsh", "fish"}
# An interpreter's options that look for code in its working folder.
LOADING_OPTIONS = {
    "node": ("-e", "-p", "-r", "--eval", "--require", "--import", "--loader", "--run", "--env-f"),
    "java": ("-cp", "-classpath", "--class-path"),
    "ruby": ("-I", "-r", "-e"),
}
INTERPRETER = re.compile(r"(python|node|java|ruby|perl|php)[\d.]*")
PACKAGE = re.compile(r"((?:@\w[\w.-]*/)?\w[\w.-]*)((@|==)[\w^~][\w.^~-]*)?")
ALL = "*"
MAX_SCRIPT_BYTES = 200_000
MAX_CACHED_LINES = 64
MAX_DEPTH = 3  # of scripts that start scripts

_ELSEWHERE = ("--directory", "--project", "--prefix", "--cwd", "--manifest-path", "-C")
_UNSPELLED = re.compile(r"""(^|[;&|(]|\bexec)\s*"?\$|\b(eval|cd|PATH)\b""", re.MULTILINE)
_PROJECT_VARIABLE = re.compile(r"\$\{?(CLAUDE_PROJECT_DIR|PWD)\}?|\$\(git rev-parse [^)]*\)")
_SUBPROCESS = re.compile(
    r"\b(?:run|call|\w+_output|Popen|system|exec\w*|spawn\w*)\(\s*\[?\s*f?.(.+)"
)
# Python then imports from the working folder first, where an agent may have left a `json.py`.
_IMPORTS_FROM_HERE = re.compile(r"\bpython[\d.]*(\s+-\w+)*\s+(-\w*[cm]|-\s|<<)")


def safe_imports(line: str) -> dict[str, str]:
    """Variables for a line that is to run none of the project's code."""
    return {"PYTHONSAFEPATH": "1"} if _IMPORTS_FROM_HERE.search(line) else {}


@lru_cache(MAX_CACHED_LINES)
def _commands(line: str) -> list[shell_words.Words]:
    """With those that `xargs`, `env` and the like start."""
    found = []
    for part in read_line(line)[0].parts:
        names = [os.path.basename(word) for word in part.words]
        started = {words[0] for words in shell_words.spellings(part.words)}
        found += [part.words[names.index(name) :] for name in started.intersection(names)]
    return found


class Reach:
    """Blocking. `patterns` match those files, from the project's root; none if it runs none."""

    def __init__(self, line: str, project: str, env: Mapping[str, str], cwd: str = "") -> None:
        self._project, self._env, self._cwd = project, env, os.path.join(project, cwd)
        self.patterns: set[str] = set()
        self.scripts: list[str] = []  # outside the project, which it starts
        self._add_line(line, 0)

    def _add_line(self, line: str, depth: int) -> None:
        line = _PROJECT_VARIABLE.sub(lambda _: self._project, line)
        line = re.sub(r"\$HOME\b|\$\{HOME\}", lambda _: self._env.get("HOME", "~"), line)
        try:
            commands = _commands(line)
        except ToolError:  # too long to read
            self._add_here()
            return
        for words in commands:
            self._add_command(list(words), depth)

    def _add_command(self, words: list[str], depth: int) -> None:
        program, *rest = words
        name = os.path.basename(program)
        operands = [word for word in rest if not word.startswith("-")]
        if "/" in program and not program.startswith("@"):  # as in `npx @scope/package`
            self._add_script(program, depth)
        elif self._is_inside(shutil.which(program, path=self._env.get("PATH")) or "/"):
            self.patterns.add(ALL)
        if name in ("npx", "uvx"):
            self._add_package(name, rest, operands, depth)
        elif name in LAUNCHERS or (name == "docker" and "compose" in rest):
            self._add_launcher(name, rest, operands, depth)
        elif name in (*SHELLS, "source", ".") and operands and "-c" not in rest:
            self._add_script(operands[0], depth)
        elif interpreter := INTERPRETER.fullmatch(name):
            self._add_interpreter(interpreter[1], rest, operands, depth)

    def _add_package(self, runner: str, rest: list[str], operands: list[str], depth: int) -> None:
        package = PACKAGE.fullmatch(operands[0]) if operands else None
        local = any(os.path.isfile(self._path(word)) for word in operands[1:])
        if not package or local or any(word.startswith("--package") for word in rest):
            self._add_here()
        elif package[1] in LAUNCHERS or INTERPRETER.fullmatch(package[1]):
            self._add_command([package[1], *rest[rest.index(package[0]) + 1 :]], depth)
        elif runner == "npx" and self._is_inside("."):
            installed = (f"node_modules/{top}{package[1]}" for top in ("", ".bin/"))
            if any(os.path.lexists(self._path(path)) for path in installed):
                self.patterns.add("*node_modules/*")
            if os.path.exists(self._path(".npmrc")):
                self.patterns.add("*.npmrc")

    def _add_launcher(self, name: str, rest: list[str], operands: list[str], depth: int) -> None:
        scripts = [w for w in operands if "/" in w and os.path.isfile(self._path(w))]
        for script in scripts:
            self._add_script(script, depth)
        parts = [part for word in rest for part in word.split("=", 1)]
        places = [place for option, place in pairwise(parts) if option in _ELSEWHERE]
        # uv gives a script that lists its own dependencies an environment of its own.
        alone = name == "uv" and any("# /// script" in self._text(script) for script in scripts)
        if not alone and any(map(self._is_inside, places or ["."])):
            self.patterns.add(ALL)

    def _add_interpreter(self, name: str, rest: list[str], operands: list[str], depth: int) -> None:
        if name == "python" and "-m" in rest and operands:
            module = operands[0].partition(".")[0]
            paths = (f"{top}{module}{end}" for top in ("", "src/") for end in ("", ".py"))
            if module in LAUNCHERS or any(os.path.exists(self._path(path)) for path in paths):
                self._add_here()
        elif any(word.startswith(LOADING_OPTIONS.get(name, ())) for word in rest):
            self._add_here()
        elif operands and "-c" not in rest:
            self._add_script(operands[0], depth)

    def _add_script(self, word: str, depth: int) -> None:
        path, text = self._path(word), self._text(word)
        is_shell = path.endswith(".sh") or bool(re.match(r"#!.*sh\b", text))
        if not os.path.exists(path):  # also a computed one, or a word that only looks like one
            return
        if self._is_inside(word):
            # A shell script imports nothing: what it runs, it spells out.
            plain = is_shell and text and depth < MAX_DEPTH and not _UNSPELLED.search(text)
            self.patterns.add(
                os.path.relpath(os.path.realpath(path), self._project) if plain else ALL
            )
            if plain:
                self._add_line(text, depth + 1)
        elif depth < MAX_DEPTH and path not in self.scripts and text:
            self.scripts.append(path)
            if is_shell:
                self._add_line(text, depth + 1)
            else:
                for started in _SUBPROCESS.findall(text):
                    self._add_line(re.sub(r"[^\w./@~ -]", " ", started), depth + 1)

    def _add_here(self) -> None:
        if self._is_inside("."):
            self.patterns.add(ALL)

    def _path(self, word: str) -> str:
        return os.path.normpath(os.path.join(self._cwd, expand_home(word, self._env)))

    def _is_inside(self, word: str) -> bool:
        """A virtual environment's Python is a link that leads out, and still uses its packages."""
        path = self._path(word)
        return within(path, self._project) or within(os.path.realpath(path), self._project)

    def _text(self, word: str) -> str:
        path = self._path(word)
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_SCRIPT_BYTES:
            return ""
        text = layout.text_of(path)
        return "" if "\0" in text else text
