"""Before and after a sandboxed command: it does what it would in the user's shell, or says why not.

What `after` needs is kept in the job's folder, since the daemon may restart in between.
"""

import os
import re
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import msgspec

from events.home.files import replace_file
from tools.files import atomic, disguises
from tools.files.paths import Place, open_for_reading, within
from tools.files.secrets import ordered
from tools.git import layout
from tools.sandbox import bwrap, linked, secret_files, stand_ins
from tools.sandbox.git import credentials
from tools.sandbox.home import PrivateHome
from tools.sandbox.policy import identity, policy_for
from tools.sandbox.scan import Found, changed_since, scan
from tools.sandbox.secret_files import SecretFile
from tools.shell import hints, moves
from tools.shell import words as shell_words
from tools.shell.needs import reach_of, read_line
from tools.shell.parse import Line
from tools.tool import Context

RECORD = "sandbox-record"
# A command that read no stand-in can only have copied one that an earlier command left in /tmp.
MAX_LATER_FILES, MAX_LATER_BYTES = 2000, 262_144

_HALF_DONE = re.compile(
    r"unable to (?:unlink|create file|rmdir)(?: old)? '?(.+?)'?: (?:Dev|Read-o)"
)
_WRITE_IN_PLACE = ("chmod", "cp", "tee", "truncate")
_IN_A_DEPENDENCY = re.compile(
    r"(?<![\w.@+/-])[\w.@+/-]{0,300}(?:node_modules|site-packages)/[\w.@+/-]+"
)
_ARCHIVES = (".7z", ".bz2", ".gz", ".jar", ".tgz", ".war", ".whl", ".xz", ".zip", ".zst")
_NAMES_AN_OUTPUT = ("-o", "-out", "-keyout", "-keystore")


class _Record(msgspec.Struct):
    started_ns: int
    stand_ins: dict[str, str]  # by secret file
    versions: dict[str, tuple[int, ...]]  # of those files
    secret_names: list[str]
    repositories: list[str]
    plain: bool  # it had the true files
    context: Context  # only what a scan needs, so no key
    linked: list[str]  # folders of packages that it can write, and that a cache shares
    shown: list[str]  # the names of the files that the line prints
    denied: list[str] | None = None  # what rules kept it from changing, if it could write
    settled: bool = False  # it stays, and has come up: a new secret file is none of its making


@dataclass
class Review:
    secrets: tuple[str, ...]  # to mask in its output
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # for the user
    failed: bool = False  # whatever its exit status, what it left is wrong
    withheld: bool = False  # its output may hold a secret in any form


def before(
    context: Context,
    line: str,
    job: Path,
    *,
    writes: bool,
    network: bool,
    hooks_may_change: bool = False,
) -> bwrap.Sandbox:
    """Blocking. Refuses a line that could only be half done."""
    parsed, folder = read_line(line)[0], context.folder
    reach = replace(reach_of(line, context), hooks=hooks_may_change)
    policy = policy_for(context, writes=writes, network=network, reach=reach)
    inside = [file for file in policy.secret if within(file.path, folder)]
    plain = policy.writes and bool(inside) and moves.needs_no_stand_ins(parsed, inside, context)
    if plain:
        policy = replace(policy, secret=[file for file in policy.secret if file not in inside])
    elif policy.writes:
        moves.refuse_half_removed(parsed, inside, context)
    if policy.writes:
        _part_from_caches(line, parsed, context)
        fixed = [*policy.guards.frozen, *(file.path for file in policy.secret), *policy.hidden]
        tracked = (p for p in fixed if p.startswith(f"{folder}/") and not layout.has_dot_git(p))
        moves.refuse_half_done(parsed, list(tracked), context)
    box = bwrap.build(context, policy, true_files=plain)
    stand_ins.watch(box.stand_ins.values())
    trees = list(filter(linked.cure_for, policy.found.packages)) if policy.writes else []
    for tree in trees:
        linked.watch(tree)
    readers = filter(shell_words.is_read_only, parsed.parts)
    printing = (p.words for p in readers if shell_words.LISTING.isdisjoint(p.words[:1]))
    record = _Record(
        started_ns=time.time_ns(),
        stand_ins=box.stand_ins,
        versions={f.path: f.version for f in policy.secret if f.path in box.stand_ins},
        secret_names=policy.found.secret,
        repositories=policy.found.repositories,
        plain=plain,
        context=_without_keys(context),
        linked=trees,
        denied=policy.found.frozen if policy.writes and context.deny else None,
        shown=[os.path.basename(word) for words in printing for word in words[1:]],
    )
    replace_file(job / RECORD, msgspec.msgpack.encode(record))
    return box


def settle(job: Path) -> None:
    """Blocking. For a background command that has come up, and may have made keys to do so."""
    if (record := _load(job)) and not record.settled:
        record.secret_names = scan(record.context.folder, record.context).secret
        record.settled = True
        replace_file(job / RECORD, msgspec.msgpack.encode(record))


def secrets(context: Context) -> tuple[str, ...]:
    """Blocking. Every value to mask in a command's output, sandboxed or not."""
    in_git = credentials(context.folder, context.env)
    return ordered({*context.secrets, *in_git, *secret_files.values(context)})


def exposed(job: Path) -> list[str]:
    """Blocking. Secret files that came or changed under the command, and so have no mount."""
    if not (record := _load(job)):
        return []
    now = {path: secret_files.version_of(path) for path in record.versions}
    changed = [
        path for path, version in now.items() if version not in (None, record.versions[path])
    ]
    return changed + _appeared(record, job)


def after(context: Context, line: str, job: Path, output: str) -> Review:
    """Blocking. It may be called again, and while the command still runs."""
    known, record = secrets(context), _load(job)
    review = Review(ordered({*known, *disguises.encoded(output, known)}))
    if not record:
        return review
    found = scan(context.folder, record.context)
    _adopt_what_it_made(context, line, record, found)
    if changed := exposed(job):
        review.failed = review.withheld = True
        review.notes.append(
            f"{hints.names(changed, context)} changed while this ran, so it may have read the true "
            "values, and its output is withheld. Check what it did, then run it again."
        )
    files = list(filter(None, map(secret_files.load, record.stand_ins)))
    read = [file for file in files if _was_read(file, record, output)]
    if read:
        review.notes.append(
            f"it read a stand-in of {hints.names([file.path for file in read], context)}, with "
            "markers (orq-...) for the secret values. For the true file: the `pass_files` setting."
        )
    _follow_markers(context, record, files, read, review)
    for tree in record.linked:
        if shared := linked.written(tree, record.started_ns):
            review.notes.append(
                f"written in place while this ran: {hints.names(shared, context)}. By a hard link, "
                f"the user's package cache changed too. Tell them to run `{linked.cure_for(tree)}`."
            )
            review.warnings.append(
                f"A command wrote {hints.names(shared, context)} in place. By a hard link that "
                f"changed your package cache. Run `{linked.cure_for(tree)}`."
            )
    if not record.settled:
        _name_what_had_no_mount(record, found, job, review)
    if mixed := _HALF_DONE.search(output):
        review.failed = True
        review.notes.append(
            f"git could not replace {mixed[1]}, which is guarded, so the files are a mix of two "
            "versions. See `git status`, and repeat that git command in a call of its own."
        )
    review.notes += hints.unasked(context, line, output, list(record.stand_ins))
    review.notes = [f"sandbox: {note}" for note in review.notes]
    return review


def _name_what_had_no_mount(record: _Record, found: Found, job: Path, review: Review) -> None:
    """A mount needs a path that exists when the command starts."""
    context = record.context
    if (late := _new_secret_files(record, found, job)) and not review.withheld:
        review.warnings.append(
            f"{hints.names(late, context)} appeared while this ran, so it was not hidden from the "
            "command. Its values are masked in the output, and hidden from later commands."
        )
    if record.denied is None:
        return
    new = set(found.frozen).difference(record.denied)
    if made := sorted(path for path in new if not any(within(path, p) for p in record.denied)):
        review.failed = True
        text = f"{hints.names(made, context)} appeared while this ran, against a rule."
        review.notes.append(f"FAILED: {text} Tell the user.")
        review.warnings.append(f"{text} If the command made it, `orq undo` removes it.")


def _part_from_caches(text: str, line: Line, context: Context) -> None:
    """uv and pnpm hard-link dependencies to the user's cache, which a write would change too."""
    folder, words = context.folder, [target.words[0] for target in line.targets]
    words += _IN_A_DEPENDENCY.findall(text)  # also within a script that the line spells out
    for part in line.parts:
        if part.words and part.words[0] in _WRITE_IN_PLACE:
            words += part.words[-1:] if part.words[0] == "cp" else part.words[1:]
    for word in words:
        path = os.path.realpath(os.path.join(folder, word))
        place = Place(folder, os.path.relpath(path, folder))
        if not within(path, folder) or not place.is_dependency:
            continue
        with suppress(OSError), open(open_for_reading(place), "rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                atomic.put(place, file, context.job, mode=status.st_mode & 0o777, keep_links=False)


def _without_keys(context: Context) -> Context:
    return Context(
        context.folder,
        context.home,
        context.job,
        env={name: value for name, value in context.env.items() if name == "HOME"},
        pass_files=context.pass_files,
        deny=context.deny,
        path_tools=context.path_tools,
    )


def _appeared(record: _Record, job: Path) -> list[str]:
    """A file that is made later has no stand-in. Who made it cannot be told, so a command that has
    not settled is only suspected of those that it prints."""
    if not (record.settled or record.shown):
        return []
    new = _new_secret_files(record, scan(record.context.folder, record.context), job)
    return [path for path in new if record.settled or os.path.basename(path) in record.shown]


def _new_secret_files(record: _Record, found: Found, job: Path) -> list[str]:
    """Those that came while it ran, and that it is not known to have made."""
    context, ended_ns = record.context, time.time_ns()
    new = set(found.secret).difference(record.secret_names)
    if record.plain or not new:
        return []
    with suppress(FileNotFoundError):
        ended_ns = (job / "status").stat().st_mtime_ns
    files = secret_files.uncommitted(secret_files.among(sorted(new), context.folder))
    in_time = (file for file in files if file.version[-1] <= ended_ns)
    return [file.path for file in in_time if not PrivateHome(context).owns(file.ids)]


def _load(job: Path) -> _Record | None:
    try:
        return msgspec.msgpack.decode((job / RECORD).read_bytes(), type=_Record)
    except (OSError, msgspec.DecodeError):
        return None


def _was_read(file: SecretFile, record: _Record, output: str) -> bool:
    read = stand_ins.was_read(record.stand_ins[file.path], record.started_ns)
    return file.tag in output if read is None else read


def _adopt_what_it_made(context: Context, line: str, record: _Record, found: Found) -> None:
    """The user may add a file at the same moment, so the line must be seen to have made it."""
    repositories = set(found.repositories) - {*record.repositories, f"{context.folder}/.git"}
    new = set(found.secret).difference(record.secret_names)
    if record.plain or not (repositories or new):
        return
    private, parsed = PrivateHome(context), read_line(line)[0]
    still_there = all(map(os.path.lexists, record.repositories))  # or else it only moved one
    if still_there:
        for repository in repositories:
            private.adopt(identity(repository))
    outputs = [target.words[0] for target in parsed.targets]
    for part in parsed.parts:
        outputs += (word for option, word in pairwise(part.words) if option in _NAMES_AN_OUTPUT)
    named = {os.path.normpath(os.path.join(context.folder, word)) for word in outputs}
    for file in filter(None, map(secret_files.load, new)):
        spelled_out = bool(file.values) and all(value in line for value in file.values)
        copied = any(file.ids == old.ids for old in map(secret_files.load, record.stand_ins) if old)
        if file.ids and (spelled_out or file.path in named) and not copied:
            private.adopt(file.ids)


def _follow_markers(
    context: Context,
    record: _Record,
    files: list[SecretFile],
    read: list[SecretFile],
    review: Review,
) -> None:
    """An exact copy of a stand-in gets the true bytes. Any other marker fails the call."""
    private = PrivateHome(context)
    for file in read:
        private.adopt("marker", file.tag)
        private.adopt("markers")
    if not private.owns("markers"):
        return
    changed = changed_since(record.started_ns, context)
    originals = {file.stand_in: file for file in files}
    false: list[str] = []
    for path in changed if read else changed[:MAX_LATER_FILES]:
        data = stand_ins.head_of(path) if read else stand_ins.head_of(path, MAX_LATER_BYTES)
        if not any(private.owns("marker", tag) for tag in stand_ins.tags_in(data)):
            continue
        if data in originals and _put_right(originals[data], path, context):
            review.notes.append(f"{hints.names([path], context)} now has the true values, hidden.")
        else:
            false.append(path)
    if read:
        for place, tags in stand_ins.in_git(context.folder, record.started_ns):
            if any(private.owns("marker", tag) for tag in tags):
                false.append(place)
    if archives := [path for path in changed if read and path.endswith(_ARCHIVES)]:
        text = (
            f"{hints.names(archives, context)} may hold a stand-in of "
            f"{hints.names([file.path for file in read], context)}, and not the true values."
        )
        review.notes.append(text)
        review.warnings.append(text)
    if false:
        review.failed = True
        review.notes.append(
            f"FAILED: a stand-in's markers are in {hints.names(false, context)}, in place of the "
            "true values. Remove or undo that. A plain cp or mv, alone, handles secret files."
        )


def _put_right(original: SecretFile, copy: str, context: Context) -> bool:
    if not moves.stays_secret(original, copy, context):
        return False
    with suppress(OSError):
        mode = os.lstat(copy).st_mode & 0o777
        place = Place(context.folder, os.path.relpath(copy, context.folder))
        if os.path.isfile(original.path):
            with open(original.path, "rb") as file:
                atomic.put(place, file, context.job, mode=mode, keep_links=False)
            return True
    return False
