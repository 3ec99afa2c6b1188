"""Tells the model when, and only when, the sandbox is the cause of what a command did."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from events.words import some
from tools.files import ruled
from tools.files.paths import within
from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.git.run import Git, GitError, joined
from tools.jobs.env import environment
from tools.jobs.openings import open_sockets, users_ports
from tools.sandbox import sight
from tools.sandbox.bwrap import STAND_IN
from tools.sandbox.home import PrivateHome
from tools.sandbox.scan import scan
from tools.sandbox.sight import Sight
from tools.shell import words as shell_words
from tools.shell.needs import HOME_PREFIX, read_line
from tools.tool import Context

MAX_NAMED = 3
MAX_PATHS = 200  # looked up, of those that a line or its output names

_OFFLINE = re.compile(
    r"(?i:network is unreachable|(not|n't|unable to|failed to) resolve (host|proxy|address)"
    r"|name resolution|name or service not known|dns error|dial (tcp|udp): lookup"
    r"|network (was|connectivity is) disabled"
    r"|failed to resolve '[\w-]+\.)|\b(ENETUNREACH|EAI_AGAIN|ENOTFOUND|UnknownHostException)\b"
)
_REFUSED = re.compile(r"(?i)connection refused|ECONNREFUSED|(not|n't|failed to) connect")
_PORT = re.compile(r"(?:port[ =]|:|, )(\d{2,5})\b")
_UNWRITABLE = re.compile(r"read-?only (file ?system|database)|EROFS|resource busy", re.IGNORECASE)
_NO_AGENT = re.compile(r"ssh-agent|authentication agent|\(publickey|D-?Bus|Host key verification")
_COMPLAINT = re.compile(
    r"(?i)no such|not found|ENOENT|not exist|cannot|can't|could not|couldn't|unable|failed|missing"
)
_PATH = re.compile(r"(?<![\w.~-])(?:file:/*|unix:/*)?((?:/|\.\./|~/)[\w.@+~/-]+)")
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*_[A-Z0-9_]+")
_BINARY = re.compile(r"(?m)^Binary files .* and b/(.*) differ$")
_SIGNS = re.compile(r"(?im)^\s*gpgsign\s*=\s*(true|yes|on|1)")


def names(paths: list[str], context: Context) -> str:
    short = [path.removeprefix(f"{context.folder}/") for path in paths]
    return some(short, MAX_NAMED)


def lacked_network(output: str) -> bool:
    return bool(_OFFLINE.search(output))


def unasked(context: Context, line: str, output: str, replaced: list[str]) -> list[str]:
    """Blocking. What differs from the user's shell, even if the command succeeds."""
    parsed, found = read_line(line)[0], []
    words = [word for part in (*parsed.parts, *parsed.targets) for word in part.words]
    spelled = [words for part in parsed.parts for words in shell_words.spellings(part.words)]
    verbs = {words[1] for words in spelled if words[0] == "git" and words[1:]}
    complaints = (row for row in output.split("\n") if _COMPLAINT.search(row[:1000]))
    failing = [path for row in islice(complaints, MAX_PATHS) for path in _PATH.findall(row)]
    found += _out_of_sight(context, words, failing)
    if "config" in verbs and "--global" in words and not {"--get", "-l", "--list"} & {*words}:
        found.append("git's global settings are a private copy: the user's own do not change.")
    if STAND_IN.decode()[:8] in output:
        found.append("denied files and credentials are replaced by a stand-in.")
        if ruled.for_some_paths(context):
            found.append("so is a file under an ask rule, unless the line names it, which asks.")
    if verbs & {"add", "status", "stash"} and (left_out := _left_out(context, replaced)):
        found.append(f"git leaves out what holds secrets: {names(left_out, context)}.")
    if unshown := [name for name in _BINARY.findall(output) if is_secret_file(name)]:
        found.append(f"git shows no lines of {names(unshown, context)}, which may hold secrets.")
    if "commit" in verbs:
        configs = map(layout.text_of, layout.configs(context.folder, context.env))
        if any(map(_SIGNS.search, configs)):
            found.append("commits are unsigned, since the user's keys are hidden.")
    return found


def of_failure(
    context: Context, line: str, output: str, *, network: bool, writes: bool
) -> list[str]:
    """Blocking."""
    found = []
    if not network and lacked_network(output):
        found.append("there is no network. `red` asks for it, or the user can set `hosts`.")
    if not network and _REFUSED.search(output) and (ports := _users_ports(f"{line} {output}")):
        found.append(
            f"localhost is your own, so the user's port {min(ports)} is out of reach. "
            "`red` asks for it, or the user can set `ports`."
        )
    if _UNWRITABLE.search(output):
        found.append(_what_is_writable(context, writes))
        if writes and (context.protected or ruled.for_some_paths(context)):
            found.append(
                "to change a hook, its settings or a file under an ask rule, start the line with "
                "`touch FILE;`, which asks the user."
            )
    if _NO_AGENT.search(output):
        found.append("the user's keys and agents are hidden. `fuera` asks to run with them.")
    if links := _links_out_of_sight(context):
        found.append(f"{names(links, context)} leads to a hidden file. See `readable`.")
    variables = set(_VARIABLE.findall(output))
    if keys := sorted(variables & (context.env.keys() - environment(context).keys())):
        named = ", ".join(keys[:MAX_NAMED])
        found.append(f"commands do not get {named}. The user can add it to the `pass_env` setting.")
    return [f"sandbox: {hint}" for hint in found]


def _out_of_sight(context: Context, words: list[str], failing: list[str]) -> list[str]:
    """Paths that are there for the user, and that a line names or its output misses."""
    home = context.env.get("HOME", "~")
    given = (HOME_PREFIX.sub(lambda _: home, word) for word in dict.fromkeys((*words, *failing)))
    leaving = [word for word in given if word.startswith(("/", "..")) and "\0" not in word]
    paths = [os.path.normpath(os.path.join(context.folder, word)) for word in leaving[:MAX_PATHS]]
    # A link in the project may lead out of it.
    paths += (os.path.join(context.folder, word) for word in words[:MAX_PATHS] if "\n" not in word)
    real = dict.fromkeys(os.path.realpath(path) for path in paths if len(path) < 4096)
    outside = [path for path in real if not within(path, context.folder)]
    if not outside:
        return []
    seen, found = sight.of(context), []
    sockets = [path for path in outside if os.path.exists(path) and Path(path).is_socket()]
    opened = open_sockets(context) if sockets else []
    if closed := [path for path in sockets if path not in opened]:
        found.append(f"the socket {closed[0]} is hidden. The user can add it to `ports`.")
    hidden = [path for path in outside if path not in sockets and seen.hides(path)]
    in_tmp = [path for path in hidden if _is_temporary(path, seen)]
    if any(path in failing and _is_anothers(path, context) for path in in_tmp):
        found.append("/tmp is your own: it holds nothing of the user's or another agent's.")
    missed = [p for p in hidden if p not in in_tmp and _differs(p, seen, context)]
    if missed:
        found.append(
            f"commands do not see the user's {names(missed, context)}: ~ is private, and other "
            "folders are hidden. The user can add to the `readable` or `writable` setting."
        )
    return found


def _links_out_of_sight(context: Context) -> list[str]:
    """Programs take a `.env` that leads nowhere for none, and say nothing of it."""
    links = [path for path in scan(context.folder, context).secret if os.path.islink(path)]
    if not links:
        return []
    seen = sight.of(context)
    return [path for path in links if os.path.exists(path) and seen.hides(os.path.realpath(path))]


def _is_temporary(path: str, seen: Sight) -> bool:
    in_home = seen.home is not None and within(path, seen.home)
    elsewhere = in_home or any(within(path, folder) for folder in seen.emptied)
    return not elsewhere and any(within(path, folder) for folder in seen.temporary)


def _is_anothers(path: str, context: Context) -> bool:
    """The user has this temporary file, or some agent has, and this agent has not."""
    folders = Path(context.home, "tmp").glob("*")
    holders = [f.name for f in folders if os.path.lexists(f / path.removeprefix("/tmp/"))]
    return context.agent not in holders and (bool(holders) or os.path.lexists(path))


def _differs(path: str, seen: Sight, context: Context) -> bool:
    """The user has it and the command had not, or the command made it where the user has not."""
    if seen.home and within(path, seen.home):
        private = f"{PrivateHome(context).files}{path[len(seen.home) :]}"
        return os.path.lexists(path) or os.path.lexists(private) or "*" in path
    return os.path.lexists(path)


def _left_out(context: Context, replaced: list[str]) -> list[str]:
    """Those that the user's own git would not ignore."""
    inside = [path for path in replaced if within(path, context.folder)]
    if not inside:
        return []
    with suppress(GitError):
        rules = layout.rule_files(context.folder, context.env, trust_repository=False)
        asked = ("-c", f"core.excludesFile={rules.ignore}", "check-ignore", "-z", "--stdin")
        ignored = Git(context.folder).fields(*asked, stdin=joined(inside), ok=(0, 1))
        return [path for path in inside if path not in ignored]
    return []


def _users_ports(text: str) -> set[int]:
    """Those that the text names, and on which something of the user's listens."""
    return set(users_ports()).intersection(map(int, _PORT.findall(text)))


def _what_is_writable(context: Context, writes: bool) -> str:
    if not writes:
        return "the project is read-only for this command."
    if context.isolated:
        return "only your own copy, /tmp and a private ~ are writable, less git's config and hooks."
    return (
        "only the project, /tmp and a private ~ are writable, except toolchains, git's config and "
        "hooks, and denied paths; leave .git to git. Secret files and nested repositories yield to "
        "a plain rm, mv or cp, alone. The user can add folders with the `writable` setting."
    )
