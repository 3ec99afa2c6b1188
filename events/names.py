"""Names of agents and projects are equal whatever their case and accents."""

import unicodedata

LAST = "last"  # no agent's name: it means a project's latest session


def key(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name.strip()).casefold()
    return "".join(c for c in letters if not unicodedata.combining(c))
