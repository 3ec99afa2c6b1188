"""Which of a project's files a line would run as code, if it were started there unsandboxed.

Imports cannot be followed, so a line that starts any of the project's code may run all of it.
"""

import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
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
# Options of `npx` and `uvx`: those that name more to install or run, and others with a value.
_SOURCES = (
    "--from",
    "--spec",
    "--with",
    "-w",
    "--with-editable",
    "--with-requirements",
    "--package",
    "-p",
)
_VALUED = ("--python", "--index", "--index-url", "--default-index", "--registry", "--cache-dir")
_SWITCHES = (
    *("-y", "--yes", "-q", "--quiet", "--silent", "--prefer-offline", "--prefer-online"),
    *("--no-install", "--offline", "--refresh", "--isolated", "--no-cache", "--native-tls"),
)
_REMOTE = re.compile(r"(git\+)?(https?|ssh)://|github:")
_WITH_EXTRAS = re.compile(r"\[[\w,-]+\]|[<>~!]=?[\d.]+")
_DATA = re.compile(r"\.(db|sqlite3?|duckdb|csv|jsonl|log|md|txt)$")
# npx puts the project's `node_modules/.bin` first on PATH, for these too.
_STARTED_BY_PACKAGES = ("node", "sh", "bash", "git")
_MAKES_A_UV_PROJECT = ("pyproject.toml", "setup.py", "uv.toml", ".venv", ".python-version")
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


def _split_options(words: list[str]) -> tuple[list[str], list[str]]:
    """What else `npx` or `uvx` installs, and what it runs: nothing, after an unknown option."""
    sources, rest = list[str](), iter(words)
    for word in rest:
        option, has_value, value = word.partition("=")
        if not word.startswith("-"):
            return sources, [word, *rest]
        if option in (*_SOURCES, *_VALUED):
            value = value if has_value else next(rest, "")
            if option in _SOURCES or not _is_published(value):
                sources += value.split(",") if "[" not in value else [value]
        elif option not in (*_SWITCHES, "--"):
            break
    return sources, []


def _is_published(source: str) -> bool:
    is_archive = source.endswith((".whl", ".tgz", ".tar.gz", ".zip", ".txt", ".py"))
    is_name = PACKAGE.fullmatch(_WITH_EXTRAS.sub("", source)) and not is_archive
    return bool(is_name or _REMOTE.match(source))


class Reach:
    """Blocking. `patterns` match those files, from the project's root; none if it runs none."""

    def __init__(self, line: str, project: str, env: Mapping[str, str], cwd: str = "") -> None:
        self.folder, self._env, self._cwd = project, env, os.path.join(project, cwd)
        self.line = line
        self.patterns: set[str] = set()
        self.scripts: list[str] = []  # outside the project, which it starts
        self._add_line(line, 0)

    def _add_line(self, line: str, depth: int) -> None:
        line = _PROJECT_VARIABLE.sub(lambda _: self.folder, line)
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
        if "/" in program:
            if shutil.which(self._path(program)):  # any word after `npx` or `env` is tried as one
                self._add_script(program, depth)
        elif self._is_inside(shutil.which(program, path=self._env.get("PATH")) or "/"):
            self.patterns.add(ALL)
        if name in ("npx", "uvx"):
            self._add_package(name, rest, depth)
        elif [name, *rest[:2]] == ["uv", "tool", "run"]:
            self._add_package("uvx", rest[2:], depth)
        elif [name, *rest[:1]] == ["pipx", "run"] and not self._has(
            "__pypackages__", *operands[1:2]
        ):
            self._add_package("uvx", rest[1:], depth)
        elif name in LAUNCHERS or (name == "docker" and "compose" in rest):
            self._add_launcher(name, rest, operands, depth)
        elif name in (*SHELLS, "source", ".") and operands and "-c" not in rest:
            self._add_script(operands[0], depth)
        elif interpreter := INTERPRETER.fullmatch(name):
            self._add_interpreter(interpreter[1], rest, operands, depth)

    def _add_package(self, runner: str, rest: list[str], depth: int) -> None:
        sources, words = _split_options(rest)
        if not words or not all(map(_is_published, [*sources, words[0]])):
            self._add_here()
            return
        package = PACKAGE.fullmatch(words[0])
        name = package[1] if package else words[0]
        if name in LAUNCHERS or name in SHELLS or INTERPRETER.fullmatch(name):
            self._add_command([name, *words[1:]], depth)
        else:
            for word in words[1:]:
                self._add_argument(word.rpartition("=")[2])
        if runner == "npx" and self._is_inside("."):
            self._add_what_npx_prefers(name)

    def _add_argument(self, word: str) -> None:
        """A file that a package is given may be its script, or settings that name one."""
        if self._has(word) and os.path.isfile(self._path(word)) and not _DATA.search(word):
            relative = os.path.relpath(self._path(word), self.folder)
            self.patterns.add(relative if word.endswith(".json") else ALL)

    def _add_what_npx_prefers(self, name: str) -> None:
        programs = (f"node_modules/.bin/{one}" for one in (name, *_STARTED_BY_PACKAGES))
        if self._has(f"node_modules/{name}", *programs):
            self.patterns.add("*node_modules/*")
        if self._has(".npmrc"):
            self.patterns.add("*.npmrc")
        manifest = self._text("package.json")
        with suppress(ValueError, AttributeError):
            own = json.loads(manifest.removeprefix("\ufeff"))
            bins = own.get("bin")
            names = [own.get("name"), *(bins if isinstance(bins, dict | list) else ())]
            if bins and os.path.basename(name) in (os.path.basename(str(one)) for one in names):
                self.patterns.add(ALL)

    def _add_launcher(self, name: str, rest: list[str], operands: list[str], depth: int) -> None:
        scripts = [w for w in operands if "/" in w and os.path.isfile(self._path(w))]
        for script in scripts:
            self._add_script(script, depth)
        parts = [part for word in rest for part in word.split("=", 1)]
        places = [place for option, place in pairwise(parts) if option in _ELSEWHERE]
        # uv gives a script that lists its own dependencies an environment of its own.
        alone = name == "uv" and any("# /// script" in self._text(script) for script in scripts)
        if name == "uv" and scripts and not self._has(*_MAKES_A_UV_PROJECT):
            alone = alone or not LAUNCHERS.intersection(operands)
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
                os.path.relpath(os.path.realpath(path), self.folder) if plain else ALL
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

    def _has(self, *names: str) -> bool:
        """In the project, in the line's folder or one above it, as tools search."""
        folder = self._path(".")
        while within(folder, self.folder):
            paths = (os.path.normpath(os.path.join(folder, name)) for name in names)
            if any(within(path, self.folder) and os.path.lexists(path) for path in paths):
                return True
            if folder == self.folder:
                break
            folder = os.path.dirname(folder)
        return False

    def _path(self, word: str) -> str:
        return os.path.normpath(os.path.join(self._cwd, expand_home(word, self._env)))

    def _is_inside(self, word: str) -> bool:
        """A virtual environment's Python is a link that leads out, and still uses its packages."""
        path = self._path(word)
        return within(path, self.folder) or within(os.path.realpath(path), self.folder)

    def _text(self, word: str) -> str:
        path = self._path(word)
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_SCRIPT_BYTES:
            return ""
        text = layout.text_of(path)
        return "" if "\0" in text else text
