"""The prompt cache: written at marks, read by looking back from them, lost with time."""

from cli.demo.scripted.request import THINKING, Invalid, Json, Request

MAX_MARKS = 4
LOOKBACK_POSITIONS = 20
MIN_PREFIX_TOKENS = 512
LIFETIME_SECONDS = {"5m": 300, "1h": 3600}


def marks_of(request: Request) -> dict[int, str]:
    """The lifetime asked for at each marked place, in order."""
    places = request.places
    marks = {
        i: p.block["cache_control"] for i, p in enumerate(places) if "cache_control" in p.block
    }
    if any(places[i].block.get("type") in THINKING for i in marks):
        raise Invalid("cache_control cannot be set on thinking blocks")
    if top := request.body.cache_control:
        own = marks.setdefault(len(places) - 1, top)
        if own.get("ttl", "5m") != top.get("ttl", "5m"):
            raise Invalid("cache_control: the last block has a different ttl")
    if len(marks) > MAX_MARKS:
        raise Invalid(f"A maximum of {MAX_MARKS} blocks with cache_control may be provided.")
    lifetimes = [mark.get("ttl", "5m") for mark in marks.values()]
    if any(mark.get("type") != "ephemeral" for mark in marks.values()):
        raise Invalid("cache_control.type: must be 'ephemeral'")
    if lifetimes != sorted(lifetimes, key=LIFETIME_SECONDS.__getitem__, reverse=True):
        raise Invalid("a ttl='1h' cache_control block must not come after a ttl='5m' one")
    return dict(zip(marks, lifetimes, strict=True))


class Cache:
    def __init__(self) -> None:
        self.entries: dict[bytes, tuple[float, int]] = {}  # prefix: last use, lifetime

    def read(self, request: Request, now: float) -> Json:
        """The input side of the request's `usage`."""
        marks = marks_of(request)
        read = covered = max((self._hit(request, mark, now) for mark in marks), default=0)
        written = dict.fromkeys(LIFETIME_SECONDS, 0)
        for mark, lifetime in marks.items():
            if (tokens := request.places[mark].tokens) >= max(MIN_PREFIX_TOKENS, covered):
                written[lifetime] += tokens - covered
                covered = tokens
        return {
            "input_tokens": request.tokens - covered,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": covered - read,
            "cache_creation": {f"ephemeral_{ttl}_input_tokens": n for ttl, n in written.items()},
        }

    def write(self, request: Request, began: float) -> None:
        """Call it when the reply starts: only then can others read these entries."""
        for mark, lifetime in marks_of(request).items():
            if (place := request.places[mark]).tokens >= MIN_PREFIX_TOKENS:
                self.entries[place.prefix] = (began, LIFETIME_SECONDS[lifetime])

    def _hit(self, request: Request, mark: int, now: float) -> int:
        positions, last = 0, None
        for place in reversed(request.places[: mark + 1]):
            kind = place.block.get("type")
            positions += not (kind == last and kind in ("tool_use", "tool_result"))
            last = kind
            if positions > LOOKBACK_POSITIONS:
                break
            used, lifetime = self.entries.get(place.prefix, (now, 0))
            if now < used + lifetime:
                self.entries[place.prefix] = (now, lifetime)
                return place.tokens
        return 0
