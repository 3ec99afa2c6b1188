"""JSON as people write it in settings files: with comments, and a comma after the last item."""

import re

# Each part matches to the end of the text if it is not closed, so nothing is scanned twice.
_STRING = r'"(?>(?:\\.|[^"\\]++)*)"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING}|[\[{{]\s*+,)|,(?=\s*+[\]}}])", re.DOTALL)


def without_comments(text: str) -> str:
    """Plain JSON, with everything on the line and column where it was."""
    return _LAST_COMMA.sub(_blanked, _COMMENT.sub(_blanked, text))


def _blanked(found: re.Match[str]) -> str:
    return found[1] or re.sub(r"[^\n]", " ", found[0])
