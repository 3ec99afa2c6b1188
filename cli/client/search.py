"""Full-text search of the log, with no daemon. The index holds words, and no text."""

import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import closing

import msgspec

from cli.errors import USAGE, Failure
from events import kinds as e
from events.codec import UNREADABLE, readable
from events.home.paths import Home
from events.log.derived import Derived
from projections.state.messages import Block, blocks
from tools.files.secrets import is_secret_file

MAX_WORDS = 50
HITS_A_SESSION = 3
EXCERPT_WORDS = 16
MAX_EXCERPT_CHARS = 300
TABLES = ("said", "done")  # by people and agents; by tools. The first one's hits come first

_TOKENS = "tokenize = 'porter unicode61 remove_diacritics 2'"
_TERM = re.compile(r'"([^"]+)"|(\S+)')
_WRITTEN = re.compile(r"""(?:(?<!=)>|\btee (?:-a )?) *["']?([^\s"';|&<>]+)""")  # by a command
_WORD = re.compile(r"[^\W_]")
# Chinese and Japanese have no spaces, so each character is indexed as a word.
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
_GAP, _OPEN, _CLOSE = "\u200b", "\x02", "\x03"
_NEW_EVENTS = """
SELECT seq, session, CAST(data AS BLOB) FROM log.events WHERE seq > ? AND seq <= ? AND (
    type IN ('request_received', 'note_added', 'model_turn', 'tool_returned', 'call_relayed',
        'question_answered', 'program_reported')
    OR type IN ('permission_decided', 'question_asked') AND instr(data, '"guard":"secret"')
) ORDER BY seq
"""


class Hit(msgspec.Struct):
    session: str
    agent: str
    seq: int
    at: float
    kind: str  # request, note, reply, call or output
    excerpt: str
    matches: list[tuple[int, int]]  # where each begins and ends in the excerpt
    project: str = ""


def search(
    home: Home,
    words: str,
    *,
    limit: int,
    sessions: Container[str] | None = None,
    on_backlog: Callable[[int], None] | None = None,
) -> list[Hit]:
    """Newest first, and only a few from one session, so that a long one hides no other."""
    match = _match(words)

    def query(db: sqlite3.Connection) -> list[Hit]:
        hits: list[Hit] = []
        taken = Counter[str]()
        for table in TABLES:
            sql = (
                f"SELECT seq, session FROM {table} JOIN log.events ON seq = {table}.rowid "
                f"WHERE {table} MATCH ? ORDER BY {table}.rowid DESC"
            )
            for seq, session in db.execute(sql, (match,)):
                wanted = sessions is None or session in sessions
                if wanted and taken[session] < HITS_A_SESSION:
                    taken[session] += 1
                    hits += _hit(db, table, session, seq, match)
                if len(hits) == limit:
                    return hits
        return hits

    return _INDEX.ask(home, query, on_backlog)


def _match(words: str) -> str:
    """Each term is quoted, so nothing that the user typed is read as an operator."""
    terms = [phrase or word for phrase, word in _TERM.findall(words)]
    if not terms or len(terms) > MAX_WORDS:
        raise Failure(f"Give from 1 to {MAX_WORDS} words to search for.", USAGE)
    if signs := [term for term in terms if not _WORD.search(term)]:
        raise Failure(f"Only letters and digits can be searched for, not {signs[0]}", USAGE)
    quoted = (_spaced(term).replace('"', '""') for term in terms)
    return " ".join(f'"{term}"*' if term.endswith("*") else f'"{term}"' for term in quoted)


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(rf"{_GAP}\g<0>{_GAP}", text)


def _add(db: sqlite3.Connection, after: int, last: int) -> None:
    secret = set(db.execute("SELECT session, call FROM secret_calls"))
    for seq, session, data in db.execute(_NEW_EVENTS, (after, last)):
        event = readable(data)
        if isinstance(event, e.PermissionDecided | e.QuestionAsked):
            secret.add((session, event.call))
            db.execute("INSERT INTO secret_calls VALUES (?, ?)", (session, event.call))
        elif event and not (isinstance(event, e.ToolReturned) and (session, event.call) in secret):
            for table, (_, text) in _texts(event).items():
                if text:
                    sql = f"INSERT INTO {table} (rowid, text) VALUES (?, ?)"
                    db.execute(sql, (seq, _spaced(text)))


_INDEX = Derived(
    "search",
    version=1,
    tables="".join(
        f"CREATE VIRTUAL TABLE {table} USING fts5(text, content = '', columnsize = 0, {_TOKENS});"
        for table in TABLES
    )
    + "CREATE TABLE secret_calls (session TEXT, call TEXT)",
    add=_add,
)


def _texts(event: e.Event) -> dict[str, tuple[str, str]]:
    """For each table, what kind of text the event has, and that text."""
    try:
        match event:
            case e.RequestReceived() | e.NoteAdded():
                files = (f"{a.name}\n{a.text}" for a in event.attachments if _is_open(a.name))
                kind = "request" if isinstance(event, e.RequestReceived) else "note"
                return {"said": (kind, "\n".join([event.text, *files]))}
            case e.QuestionAnswered():
                return {"said": ("note", event.text or event.why)}
            case e.ProgramReported(kind="said"):
                return {"said": ("reply", event.text)}
            case e.ModelTurn(summary=False):
                return _turn(blocks(event.content))
            case e.CallRelayed():
                return {"done": ("call", _arguments(event.input))}
            case e.ToolReturned() if not any(change.secret for change in event.changes):
                return {"done": ("output", event.text)}
    except UNREADABLE:
        pass
    return {}


def _turn(content: list[Block]) -> dict[str, tuple[str, str]]:
    said = (str(block.text) for block in content if block.type == "text")
    calls = (_arguments(block.input) for block in content if block.type == "tool_use")
    return {"said": ("reply", "\n".join(said)), "done": ("call", "\n".join(calls))}


def _arguments(input: msgspec.Raw) -> str:
    """Of a call that names a secret file, only that name."""
    given = msgspec.json.decode(input)
    texts = list(_strings(given))
    names = [text for text in texts if "\n" not in text and " " not in text]
    if isinstance(given, dict):
        names += [str(given.get("ruta", "")), *_WRITTEN.findall(str(given.get("comando", "")))]
    secret = {name: None for name in names if not _is_open(name)}
    return "\n".join(secret or texts)


def _is_open(name: str) -> bool:
    return not is_secret_file(name)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


def _hit(db: sqlite3.Connection, table: str, session: str, seq: int, match: str) -> list[Hit]:
    [(data,)] = db.execute("SELECT CAST(data AS BLOB) FROM log.events WHERE seq = ?", (seq,))
    event = readable(data)
    if not event:
        return []
    kind, text = _texts(event)[table]
    return [Hit(session, event.agent, seq, event.at, kind, *_excerpt(text, match))]


def _excerpt(text: str, match: str) -> tuple[str, list[tuple[int, int]]]:
    """SQLite cuts it, so that what is marked is what it matched."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE one USING fts5(text, {_TOKENS})")
        plain = re.sub(f"[\0{_OPEN}{_CLOSE}]", " ", text)
        db.execute("INSERT INTO one VALUES (?)", (_spaced(plain),))
        sql = f"SELECT snippet(one, 0, ?, ?, '…', {EXCERPT_WORDS}) FROM one WHERE one MATCH ?"
        [(marked,)] = db.execute(sql, (_OPEN, _CLOSE, match))
    marked = " ".join(marked.replace(_GAP, "").split())
    if (first := marked.find(_OPEN)) > MAX_EXCERPT_CHARS // 2:
        marked = "…" + marked[first - MAX_EXCERPT_CHARS // 4 :]
    excerpt, matches = "", []
    for number, part in enumerate(re.split(f"[{_OPEN}{_CLOSE}]", marked[:MAX_EXCERPT_CHARS])):
        if number % 2:
            matches.append((len(excerpt), len(excerpt) + len(part)))
        excerpt += part
    return excerpt, matches
