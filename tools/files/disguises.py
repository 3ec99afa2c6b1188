"""Finds a secret in output where masking by its text alone would not."""

import base64
import hashlib
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote

from tools.files.needles import MAX_CACHED_SETS, Needles

ANCHOR_CHARS = 2  # of a fingerprint: enough to look at few places, and too few to tell anything
MAX_CACHED_VALUES = 8192

Fingerprint = tuple[str, int, str]  # a value's start, length and hash


def fingerprints(secrets: Iterable[str]) -> list[Fingerprint]:
    """What can be kept on disk in their place."""
    return [(value[:ANCHOR_CHARS], len(value), _hash(value)) for value in secrets]


def recognised(text: str, known: Iterable[Fingerprint]) -> list[str]:
    found = []
    hashes: dict[tuple[str, int], set[str]] = {}
    for anchor, size, hash in known:
        hashes.setdefault((anchor, size), set()).add(hash)
    for (anchor, size), wanted in hashes.items():
        starts = re.finditer(f"(?={re.escape(anchor)})", text)
        candidates = {text[start.start() : start.start() + size] for start in starts}
        found += [value for value in candidates if _hash(value) in wanted]
    return found


def encoded(text: str, secrets: tuple[str, ...]) -> list[str]:
    """The parts of a text that are a secret in Base64, in hex or in a URL, even over many lines."""
    if not secrets:
        return []
    joined = "".join(text.split()).encode(errors="replace")
    found = map(bytes.decode, _all_forms(secrets).found_in(joined))
    return [part for form in found for part in re.findall(r"\s*".join(map(re.escape, form)), text)]


@lru_cache(MAX_CACHED_SETS)
def _all_forms(secrets: tuple[str, ...]) -> Needles:
    return Needles(form.encode() for value in secrets for form in forms_of(value))


@lru_cache(MAX_CACHED_VALUES)
def forms_of(value: str) -> frozenset[str]:
    data = os.fsencode(value)
    forms = {data.hex(), data.hex().upper(), quote(data, safe="")}
    # Base64 takes three bytes at a time. These letters do not depend on what stands around it.
    for shift, skipped in enumerate((0, 2, 3)):
        end = (shift + len(data)) * 4 // 3
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            forms.add(encode(bytes(shift) + data)[skipped:end].decode())
    return frozenset(forms - {value, ""})


def _hash(value: str) -> str:
    return hashlib.sha256(os.fsencode(value)).hexdigest()
