"""Listing a folder while other processes change it."""

import glob
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def matching(folder: Path, *patterns: str) -> list[Path]:
    """Unlike `Path.glob`, it does not raise if a subfolder goes just as it is listed.

    What cannot be listed is left out, so never use this to learn what must be kept.
    """
    found = (glob.glob(pattern, root_dir=folder, include_hidden=True) for pattern in patterns)
    return [folder / name for names in found for name in names]


def modified_at(paths: Iterable[Path]) -> dict[Path, float]:
    """Of those that are still there, the oldest first."""
    times = {}
    for path in paths:
        with suppress(FileNotFoundError):
            times[path] = path.stat().st_mtime
    return {path: times[path] for path in sorted(times, key=times.__getitem__)}
