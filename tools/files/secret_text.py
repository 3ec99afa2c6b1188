"""Where the secret values are in a file's text. All the rest is settings, which commands need."""

import re
from collections.abc import Callable, Iterator

from tools.files.secrets import URL_PASSWORD, is_placeholder, names_a_secret_value

Span = tuple[int, int]

_PEM = re.compile(
    r"-----BEGIN ([A-Z0-9 ]+)-----(?>(?:\s|\\n)*)((?>(?:[^-\"']|-(?!----))*))(?:-----END \1-----)?"
)
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]++)["']?[ \t]*+(?:=|:(?!//))[ \t]*+""")
_STARTS_A_LINE = re.compile(r"\ufeff?[ \t#;-]*(export +|//\S*:)?")
_QUOTED = re.compile(r'''"""(.*?)"""|"((?>(?:[^"\\]|\\.)*))"|'([^']*+)\'''', re.DOTALL)
_REST_OF_LINE = re.compile(r"(?>(?:\S++|[ \t]++(?![#\r\n]|$))*)")
_WORD = re.compile(r"""[^\s"';&,<>{}\[\]]*+""")
_INDENTED_BLOCK = re.compile(r"[|>][-+]?\r?\n(([ \t]+)[^\r\n]*(?>(?:\r?\n\2[^\r\n]*)*))")
_ELEMENT = re.compile(r"<([\w.-]+)>\s*+(?:<!\[CDATA\[)?([^<]+?)(?:\]\]>)?\s*</\1>")
_HEADER = re.compile(
    r"""\b(?:Bearer|Basic) ([^\s,"'<]{8,})|<name>[\w-]*(?:token|key|authorization)</name>"""
    r"\s*<value>([^<]+)",
    re.IGNORECASE,
)
_RUN = re.compile(r"[\w+-]{20,}+=*|(?<![\w./:~-])[A-Za-z0-9+][A-Za-z0-9+/]{39,}+=*")
_RANDOM = re.compile(r"[A-Za-z0-9]{16,}")
_REFERENCE = re.compile(
    r"\$\{[^}]*\}|\$[A-Z_]+|\$\(.*\)|\{\{.*\}\}|<[^>]*>|~?\.{0,2}/[\w./-]*\.\w+"
)
_SETTING = re.compile(r"(?i)true|false|yes|on|off|null|none|\d{1,5}[smhd]?|[\[{\]},]*")
_PLAINLY_HARMLESS = re.compile(r"\w[\w+]*://.*|[~.]*/.*|[\w.+-]+[.@:][\w.:@/-]+|.*[ ,].*")
_LONE_WORD = re.compile(r"(?m)^[ \t]*+(?![#;\[<-])([^\s=:]{8,}=*)\r?$")
# In these the value has a place, and no name.
_BY_PLACE = {
    ".netrc": re.compile(r"""\b(?:password|account)\s+(?:"([^"]*)"|(\S+))"""),
    ".pgpass": re.compile(r"(?m)^(?!#)(?:(?>(?:[^:\\\n]|\\.)*):){4}([^\r\n]+)"),
    ".yarnrc": re.compile(r"""(?im)^\S*(?:token|_auth|password)"? +"?([^\s"]+)"""),
    ".condarc": re.compile(r"/t/([^/\s]+)"),
    ".htpasswd": re.compile(r"(?m)^[^:\n]*+:([^\r\n]+)"),
}
_USER_AS_TOKEN = re.compile(r"https?://([^/:@\s]{8,}+):?@")
_EVERY_LINE = re.compile(r"([^\s\ufeff][^\r\n]*)")
_KEY_FILE = re.compile(r".*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx)|id_.*")


def spans(name: str, text: str) -> list[Span]:
    """In order, and apart. `name` is the file's own, and tells its format."""
    name = name.lower()
    found: list[Span] = []
    for block in _PEM.finditer(text):
        if "PRIVATE" in block[1] or "Static" in block[1]:
            body = block[2].rstrip().removesuffix("\\n")
            found.append((block.start(2), block.start(2) + len(body)))
    whole, had_blocks = text, "-----BEGIN " in text
    # A certificate is public, though it looks as random as a key.
    text = _PEM.sub(lambda block: " " * len(block[0]), text)
    if _KEY_FILE.fullmatch(name) and not had_blocks:
        found += _groups(_EVERY_LINE, text)
    elif name in _BY_PLACE:
        found += _groups(_BY_PLACE[name], text)
    elif "env" in name or name.startswith(("secrets.", ".dev.vars")):
        found += _groups(_LONE_WORD, text)
    found += _assigned(name, text)
    found += (m.span(2) for m in _ELEMENT.finditer(text) if names_a_secret_value(m[1]))
    found += (*_groups(URL_PASSWORD, text), *_groups(_USER_AS_TOKEN, text), *_groups(_HEADER, text))
    found += (run.span() for run in _RUN.finditer(text) if _looks_random(run[0]))
    return _merged([(start, end) for start, end in found if _is_a_value(whole[start:end])])


def replaced(text: str, found: list[Span], by: Callable[[int, str], str]) -> str:
    """`by` is given each value's number and the value."""
    pieces, at = [], 0
    for number, (start, end) in enumerate(found):
        pieces += [text[at:start], by(number, text[start:end])]
        at = end
    return "".join([*pieces, text[at:]])


def without_secrets(name: str, text: str) -> str:
    return replaced(text, spans(name, text), lambda _number, _value: "")


def _assigned(file: str, text: str) -> Iterator[Span]:
    all_secret = file.startswith("secrets.")
    of_variables = "env" in file or file.endswith((".vars", ".properties"))
    done = 0
    for found in _ASSIGNMENT.finditer(text):
        named = all_secret or names_a_secret_value(found[1])
        if found.start() < done or not (named or (of_variables and _starts_a_line(found))):
            continue
        start, end = _value_after(found, text)
        if named or _may_be_a_password(text[start:end]):
            done = end
            yield start, end


def _value_after(name: re.Match[str], text: str) -> Span:
    at = name.end()
    if block := _INDENTED_BLOCK.match(text, at):
        return block.end(2), block.end(1)
    if quoted := _QUOTED.match(text, at):
        return quoted.span(quoted.lastindex or 0)
    pattern = _REST_OF_LINE if _starts_a_line(name) else _WORD
    value = pattern.match(text, at)
    return value.span() if value else (at, at)


def _starts_a_line(name: re.Match[str]) -> bool:
    before = name.string[max(0, name.start() - 200) : name.start()]
    _, newline, before = before.rpartition("\n")
    return bool(newline or name.start() < 200) and bool(_STARTS_A_LINE.fullmatch(before))


def _may_be_a_password(value: str) -> bool:
    """For a variable whose name does not say."""
    numbered = re.search(r"\d.*\d.*\d|\d[A-Za-z]+\d", value[:200]) and re.search("[A-Za-z]", value)
    return len(value) >= 10 and bool(numbered) and not _PLAINLY_HARMLESS.fullmatch(value[:200])


def _looks_random(run: str) -> bool:
    for piece in _RANDOM.findall(run):
        mixed_case = sum(map(str.isupper, piece)) * 3 > len(piece) and not piece.isupper()
        if not piece.isdigit() and (not piece.isalpha() or mixed_case):
            return True
    return False


def _is_a_value(text: str) -> bool:
    return not (_SETTING.fullmatch(text) or _REFERENCE.fullmatch(text) or is_placeholder(text))


def _groups(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    return (found.span(found.lastindex or 0) for found in pattern.finditer(text))


def _merged(found: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(found):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
