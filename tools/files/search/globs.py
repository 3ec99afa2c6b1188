"""A search's `glob`. ripgrep's own would override the ignore files, so orq matches it."""

import re

from pathspec import GitIgnoreSpec

from tools.tool import ToolError

MAX_ALTERNATIVES = 100

_BRACES = re.compile(r"\{([^{}]*)\}")
_BY_ENDING = re.compile(r"\*\.[\w.]+")


class Glob:
    """Patterns as in .gitignore, between commas, with `{a,b}` for either and `!` to leave out."""

    def __init__(self, text: str) -> None:
        parts = [part.strip() for each in expand_braces(text) for part in each.split(",")]
        parts = [re.sub(r"^(!?)\./", r"\1/", part) for part in parts if part]
        self._wanted = [part for part in parts if not part.startswith("!")]
        unwanted = [part[1:] for part in parts if part.startswith("!")]
        try:
            self._include = GitIgnoreSpec.from_lines(self._wanted or ["*"])
            self._exclude = GitIgnoreSpec.from_lines(unwanted)
        except (ValueError, re.error) as error:
            raise ToolError(f"glob is not a valid pattern: {error}") from None

    def matches(self, *spellings: str) -> bool:
        excluded = any(map(self._exclude.match_file, spellings))
        return not excluded and any(map(self._include.match_file, spellings))

    def ripgrep_options(self) -> list[str]:
        """Spares it the files that cannot match, where their endings tell."""
        names = [pattern.rpartition("/")[2] for pattern in self._wanted]
        if not (names and all(map(_BY_ENDING.fullmatch, names))):
            return []
        return [*(f"--type-add=wanted:{name}" for name in names), "--type=wanted"]


def expand_braces(text: str) -> list[str]:
    done, pending = [], [text]
    while pending:
        pattern = pending.pop()
        if found := _BRACES.search(pattern):
            before, after = pattern[: found.start()], pattern[found.end() :]
            choices = reversed(found[1].split(","))  # the last is taken first
            pending += [before + choice.strip() + after for choice in choices]
        else:
            done.append(pattern)
        if len(done) + len(pending) > MAX_ALTERNATIVES:
            raise ToolError(f"glob has over {MAX_ALTERNATIVES} alternatives. Use a wider one.")
    return done
