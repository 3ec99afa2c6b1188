"""Words a finished job for the model: its output, how it ended, and the sandbox's part in it."""

import os
import re
from contextlib import suppress

from tools.files.secrets import mask, mask_head
from tools.jobs.env import environment
from tools.jobs.job import Result
from tools.sandbox.bwrap import MAX_STAND_IN_BYTES, STAND_IN
from tools.sandbox.scan import scan
from tools.tool import Context

CUT_NOTE_BYTES = 60
MAX_NAMED = 3

ENDINGS = {
    "exited": "exit {exit}",
    "timeout": "timeout: ended after {seconds:g} s, with no exit status. Raise `segundos` if it "
    "needs longer.",
    "interrupted": "interrupted: it was ended before it finished, with no exit status.",
    "stopped": "interrupted: the daemon's stop ended it before it finished, with no exit status.",
    "unready": "not run: the sandbox could not be set up.",
    "unknown": "outcome unknown: it started but left no exit status (a reboot, a kill or a full "
    "disk). It was not run again. Check what it did before you repeat it.",
}
_OFFLINE = re.compile(
    r"network is unreachable|(not|n't|unable to|failed to) resolve|name resolution|getaddrinfo"
    r"|ENETUNREACH|EAI_AGAIN|ENOTFOUND|dns error|connection refused|ECONNREFUSED"
    r"|(not|n't|failed to) connect",
    re.IGNORECASE,
)
_UNWRITABLE = re.compile(r"read-?only (file ?system|database)|EROFS|resource busy", re.IGNORECASE)
_HIDDEN = re.compile(r"\.sock\b|\.ssh\b|\.aws\b|ssh-agent|authentication agent|publickey|D-?Bus")
_ABSENT = re.compile(r"/tmp/.*No such file|No such file.*/tmp/")
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*_[A-Z0-9_]+")


def ending(result: Result, seconds: float) -> list[str]:
    moved = (
        f"sandbox: commands may not set up git's hooks or config; renamed to {path}"
        for path in result.set_aside
    )
    return [*moved, ENDINGS[result.ending].format(exit=result.exit, seconds=seconds)]


def output(result: Result, secrets: tuple[str, ...], max_bytes: int) -> str:
    """Masks before it cuts, and drops any piece of a secret that the wrapper's own cut left."""
    lost = result.size - len(result.head) - len(result.tail)
    if lost > 0:
        head = mask_head(_decode(result.head), secrets).encode()
        backwards = tuple(secret[::-1] for secret in secrets)
        tail = mask_head(mask(_decode(result.tail), secrets)[::-1], backwards)[::-1].encode()
        size = lost + len(head) + len(tail)
    else:
        masked = mask if result.ending == "exited" else mask_head
        head = tail = masked(_decode(result.head + result.tail), secrets).encode()
        if (size := len(head)) <= max_bytes:
            return head.decode()
    half = max(1, max_bytes - CUT_NOTE_BYTES) // 2
    head, tail = head[:half], tail[-half:]
    note = f"\n[... {size - len(head) - len(tail)} bytes cut ...]\n"
    return head.decode(errors="ignore") + note + tail.decode(errors="ignore")


def hints(result: Result, context: Context, failed: bool, network: bool, writes: bool) -> list[str]:
    """Where the sandbox is the likely cause of what the command printed."""
    text, found = _decode(result.head + result.tail), []
    if STAND_IN.decode()[:8] in text:
        found.append("secret and denied files are replaced by a stand-in. leer asks the user.")
    if failed and not network and _OFFLINE.search(text):
        found.append("there is no network, and localhost is this command's own. `red` asks for it.")
    if failed and _UNWRITABLE.search(text):
        found.append(_what_is_writable(context, writes))
    if failed and _HIDDEN.search(text):
        found.append("the host's sockets and credential folders are hidden.")
    if failed and _ABSENT.search(text):
        found.append("/tmp is your own: it holds nothing of the user's or another agent's.")
    if failed:
        found += _withheld(text, context)
    return [f"sandbox: {hint}" for hint in found]


def _withheld(text: str, context: Context) -> list[str]:
    """The keys and secret files that a failure seems to miss."""
    variables, found = set(_VARIABLE.findall(text)), []
    if keys := sorted(variables & (context.env.keys() - environment(context).keys())):
        names = ", ".join(keys[:MAX_NAMED])
        found.append(f"commands do not get {names}. The user can add it to the `pass_env` setting.")
    if variables or "PEM" in text:
        secret = scan(context.folder, context).secret
        missed = (
            p for p in secret if _sets(p, variables) or ("PEM" in text and p.endswith(".pem"))
        )
        if files := [os.path.relpath(path, context.folder) for path in missed][:MAX_NAMED]:
            names = ", ".join(files)
            found.append(f"commands cannot read {names}. The user can add it to `pass_files`.")
    return found


def _sets(path: str, variables: set[str]) -> bool:
    if "env" in os.path.basename(path) and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            names = re.findall(r"(?m)^(?:export )?(\w+) ?=", _decode(file.read(MAX_STAND_IN_BYTES)))
            return not variables.isdisjoint(names)
    return False


def _what_is_writable(context: Context, writes: bool) -> str:
    if not writes:
        return "the project is read-only for this command."
    if context.isolated:
        return (
            "only your folder and /tmp are writable, and git is read-only: orq commits your work."
        )
    return (
        "only the project and /tmp are writable, except git's config and hooks, secret files and "
        "denied paths; leave .git to git. The user can add folders with the `writable` setting."
    )


def _decode(data: bytes) -> str:
    return data.decode(errors="replace")
