"""Takes secrets out of a copy of the log, for a backup or an export. The log itself never changes.

What a model was allowed to read is in the log, and so is whatever it then repeated. The copy gets
a hash chain and checksums of its own, but only where the log's were right.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from events import kinds as e
from events.blobs import blob_id
from events.codec import encode, link, readable
from events.log import portable
from events.log.reader import Reader, Row
from events.values import Need
from tools.files.secrets import MASK, is_secret_file, worth_masking
from tools.history import masks
from tools.history.store import Store
from tools.sandbox import secret_files
from tools.tool import Context, ToolError
from tools.upkeep import logged
from tools.upkeep.secret_values import SecretValues

WITHHELD = f"{MASK} This came from a secret file, so it is in no backup or export."
# For each model turn of a session, by its `seq`: the checksum of the messages that it answers.
Checksums = Callable[[str, Sequence[e.Event]], dict[int, int]]

# A password may be the project's name too, and the copy must still find its folders.
_NAMING = rb'("(?:agent|branch|folder|model|name|path|project|type)":)?'
_STRING = re.compile(_NAMING + rb'("(?>(?:[^"\\]++|\\.)*)")')
_PROMPT = re.compile(rb'"prompt":\{"body":"([0-9a-f]{40})"')
_LINE_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)


def known_values(store: Store, sessions: Iterable[list[e.Event]]) -> set[str]:
    """Those that the sessions' secret files hold now, or held when they were stored or read."""
    folders: set[str] = set()
    values: set[str] = set()
    versions: set[tuple[str, str]] = set()
    for events in sessions:
        folders |= {event.project for event in events if isinstance(event, e.AgentOpened)}
        folders |= {event.profile.folder for event in events if hasattr(event, "profile")}
        folders |= {event.new for event in events if isinstance(event, e.FolderMoved)}
        for name, text in _texts_of_secret_files(events):
            values.update(masks.values_of(name, text))
        for change in (change for event in events for change in logged.changes_of(event)):
            if change.secret or is_secret_file(change.path):
                versions |= {(change.path, id) for id in (change.before, change.after) if id}
    versions |= masks.secret_versions(store.about(folder, "scan") for folder in folders)
    for folder in filter(os.path.isdir, folders):
        with suppress(OSError, ToolError):
            values.update(secret_files.values(Context(folder, str(store.home), "copy")))
    return values.union(masks.values_in(store, versions))


def shareable(events: list[e.Event], secrets: SecretValues) -> list[e.Event]:
    """A session's events as a copy would have them, but for the checksums."""
    texts = _masked_events({event.seq: encode(event) for event in events}, events, secrets)
    return list(filter(None, map(readable, texts.values())))


def redact(copy: Path, values: set[str], checksums: Checksums) -> list[str]:
    """Says in a sentence which sessions it changed, if any."""
    secrets = SecretValues(worth_masking(values))
    rows: list[Row] = []
    with closing(Reader(copy)) as reader:
        bodies = _masked_bodies(reader, secrets)
        renamed = {old.encode(): blob_id(new).encode() for old, new in bodies.items() if new}
        for session in reader.sessions():
            rows += _redacted(list(reader.rows(session)), secrets, renamed, checksums)
    if rows or bodies:
        portable.rewrite(copy, rows, bodies)
    notes = []
    if sessions := sorted({row.session for row in rows}):
        notes.append(f"Secrets are masked in this copy of the conversation: {', '.join(sessions)}")
    if count := sum(new is None for new in bodies.values()):
        notes.append(f"Versions of edited files that are left out for holding a key: {count}")
    return notes


def _masked_bodies(reader: Reader, secrets: SecretValues) -> dict[str, bytes | None]:
    """A file's version is left out, since undo must never write a mask. A prompt is needed."""
    hashes = reader.query("SELECT hash FROM bodies WHERE length(hash) = 40") if secrets else []
    holders = [hash for (hash,) in hashes if secrets.are_in(reader.body(hash) or b"")]
    if not holders:
        return {}
    rows = (row for session in reader.sessions() for row in reader.rows(session))
    prompts = {hash.decode() for row in rows for hash in _PROMPT.findall(row.data)}
    return {
        hash: _masked(reader.body(hash) or b"", secrets) if hash in prompts else None
        for hash in holders
    }


def _redacted(
    rows: list[Row], secrets: SecretValues, renamed: dict[bytes, bytes], checksums: Checksums
) -> list[Row]:
    """A session's rows, or none if they are right as they are."""
    events = list(filter(None, (readable(row.data) for row in rows)))
    texts = _masked_events({row.seq: row.data for row in rows}, events, secrets)
    for old, new in renamed.items():
        texts = {seq: data.replace(old, new) for seq, data in texts.items()}
    if all(texts[row.seq] == row.data for row in rows):
        return []
    session, masked = rows[0].session, list(filter(None, map(readable, texts.values())))
    then, now = checksums(session, events), checksums(session, masked)
    for event in masked:
        if isinstance(event, e.ModelTurn) and event.sent == then.get(event.seq):
            texts[event.seq] = encode(replace(event, sent=now.get(event.seq, 0)))
    return list(_chained(rows, texts))


def _masked_events(
    texts: dict[int, bytes], events: list[e.Event], secrets: SecretValues
) -> dict[int, bytes]:
    """By `seq`. `texts` may also have events that cannot be read."""
    for result, _ in _secret_results(events):
        facts = result.facts and replace(result.facts, last_line="")
        texts[result.seq] = encode(replace(result, text=WITHHELD, image=None, facts=facts))
    return {seq: _masked(data, secrets) for seq, data in texts.items()}


def _chained(rows: list[Row], texts: dict[int, bytes]) -> Iterator[Row]:
    old = new = b""
    for row in rows:
        old, new = link(old, row.data), link(new, texts[row.seq])
        yield replace(row, data=texts[row.seq], chain=new if old == row.chain else b"")


def _masked(document: bytes, secrets: SecretValues) -> bytes:
    """Only inside its strings, so that it stays the same JSON otherwise."""

    def string(found: re.Match[bytes]) -> bytes:
        with suppress(ValueError):
            text = msgspec.json.decode(found[2], type=str)
            if not found[1] and (masked := secrets.masked(text)) != text:
                return encode(masked)
        return found[0]

    unbroken = document.replace(b"\\n", b"").replace(b"\\r", b"").replace(b"\\u0000", b"")
    if secrets and (secrets.are_in(document) or secrets.are_in(unbroken)):
        return _STRING.sub(string, document)
    return document


def _secret_results(events: list[e.Event]) -> Iterator[tuple[e.ToolReturned, Need]]:
    """Of the calls that were allowed to look into a secret file."""
    needs: dict[tuple[str, str], Need] = {}
    ran: set[tuple[str, str]] = set()
    for event in events:
        if isinstance(event, e.PermissionDecided | e.QuestionAsked) and event.plan:
            for need in event.plan.needs:
                if need.guard == "secret" and need.kind != "change":
                    needs[event.agent, event.call] = need
        elif isinstance(event, e.ToolCalled):
            ran.add((event.agent, event.call))
        elif isinstance(event, e.ToolReturned):
            call = event.agent, event.call
            if call in needs and call in ran:
                yield event, needs.pop(call)


def _texts_of_secret_files(events: list[e.Event]) -> Iterator[tuple[str, str]]:
    for result, need in _secret_results(events):
        if need.kind == "read" and not result.error:
            yield need.subject, _LINE_NUMBER.sub("", result.text)
    for event in events:
        attachments = getattr(event, "attachments", ())
        yield from ((file.name, file.text) for file in attachments if is_secret_file(file.name))
