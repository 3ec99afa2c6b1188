"""The top of a tree in a few words, with what tells most about the project first."""

import re
from collections import Counter

MIN_FAMILY = 4
_LANDMARK = re.compile(
    r"readme|contributing|(gnu)?makefile|justfile|dockerfile|gemfile$|cmakelists|meson\.build"
    r"|pyproject\.toml|setup\.(py|cfg)|tox\.ini|requirements\.txt|package\.json|tsconfig\.json"
    r"|cargo\.toml|go\.mod|pom\.xml|build\.gradle|composer\.json|mix\.exs",
    re.IGNORECASE,
)
_TEST = re.compile(r"(test[_-]).+(\.\w+)|.+([_.-](?:test|spec)\.\w+)")


def overview(names: list[str], limit: int) -> list[str]:
    """A folder's name ends with a slash. To get under `limit`, files of a kind become a pattern."""
    for family_of in (_tests_like, _files_like):
        if len(names) <= limit:
            break
        families = {name: family_of(name) for name in names if _is_ordinary(name)}
        sizes = Counter(filter(None, families.values()))
        large = {family: size for family, size in sizes.items() if size >= MIN_FAMILY}
        names = [name for name in names if families.get(name) not in large]
        names += [f"{family} ({size})" for family, size in large.items()]
    return sorted(names, key=_rank)


def _is_ordinary(name: str) -> bool:
    return not (name.endswith("/") or "*" in name or _LANDMARK.match(name))


def _tests_like(name: str) -> str | None:
    match = _TEST.fullmatch(name)
    return f"{match[1] or ''}*{match[2] or match[3]}" if match else None


def _files_like(name: str) -> str | None:
    stem, _, suffix = name.rpartition(".")
    return f"*.{suffix}" if stem and suffix else None


def _rank(name: str) -> tuple[bool, bool, bool, bool, str]:
    folder, pattern = name.endswith("/"), "*" in name
    return name.startswith("."), not _LANDMARK.match(name), not pattern, not folder, name
