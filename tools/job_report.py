"""Words a finished job for the model: its output, how it ended, and the sandbox's part in it."""

import re

from tools.jobs import Result
from tools.sandbox import STAND_IN
from tools.secrets import mask, mask_head
from tools.tool import Context

CUT_NOTE_BYTES = 60

ENDINGS = {
    "exited": "exit {exit}",
    "timeout": "timeout: ended after {seconds:g} s, with no exit status. Raise `segundos` if it "
    "needs longer.",
    "interrupted": "interrupted: it was ended before it finished, with no exit status.",
    "stopped": "interrupted: the daemon's stop ended it before it finished, with no exit status.",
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


def hints(result: Result, context: Context, network: bool, writes: bool) -> list[str]:
    """Where the sandbox is the likely cause of what the command printed."""
    text, found = _decode(result.head + result.tail), []
    failed = result.exit != 0 or result.ending == "timeout"
    if STAND_IN.decode()[:8] in text:
        found.append("secret and denied files are replaced by a stand-in. leer asks the user.")
    if failed and not network and _OFFLINE.search(text):
        found.append("there is no network, and localhost is this command's own. `red` asks for it.")
    if failed and _UNWRITABLE.search(text):
        found.append(_what_is_writable(context, writes))
    if failed and _HIDDEN.search(text):
        found.append("the host's sockets and credential folders are hidden.")
    if failed and _ABSENT.search(text):
        found.append("/tmp starts empty for each command.")
    if failed and text.startswith("bwrap: "):
        found.append("it could not be set up, so the command did not run.")
    return [f"sandbox: {hint}" for hint in found]


def _what_is_writable(context: Context, writes: bool) -> str:
    if not writes:
        return "the project is read-only for this command."
    if context.isolated:
        return (
            "only your folder and /tmp are writable, and git is read-only: orq commits your work."
        )
    return (
        "only the project and /tmp are writable, except .git/config, .git/hooks, secret files and "
        "denied paths. The user can add folders with the `writable` setting."
    )


def _decode(data: bytes) -> str:
    return data.decode(errors="replace")
