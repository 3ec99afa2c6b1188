"""Splits a shell line into the commands that it runs and the files that it redirects to.

The grammar is not bash's own, so only plain constructs are trusted. A line with anything else is
`unclear`: it may run more than its parts show.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from tools.tool import ToolError

MAX_PARTS = 1000
MAX_DEPTH = 200  # of the syntax tree; each `&&` in a chain is a level

_PLAIN = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command"),
    *("if_statement", "elif_clause", "else_clause", "while_statement", "for_statement"),
    *("do_group", "redirected_statement", "file_redirect", "file_descriptor", "comment"),
    *("herestring_redirect", "heredoc_redirect", "heredoc_start", "heredoc_end"),
    *("heredoc_body", "heredoc_content", "command", "command_name", "declaration_command"),
    *("unset_command", "variable_assignment", "variable_assignments", "variable_name"),
    *("special_variable_name", "word", "number", "string", "string_content", "raw_string"),
    *("concatenation", "simple_expansion", "expansion", "brace_expression"),
    *("command_substitution", "process_substitution"),
}
_COMMANDS = ("command", "declaration_command", "unset_command")
_TEXT = ("word", "string_content", "heredoc_content", "heredoc_body")
_NO_FILE = ("/dev/null", "/dev/stdout", "/dev/stderr")

# Control characters, a line joined in mid-word, `{name}>file`, and bash's own network files.
_MISREAD = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]|(?<![ \t])\\\n|\\[ \t]\\\n|\}[<>]|/dev/(tcp|udp)")
_BETWEEN_WORDS = re.compile(rb"(?>(?:[ \t]++(?:\\\n)?)+)")
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_SUBSTITUTION = re.compile(r"`|\$[(\[{]")
_PLAIN_TEST = re.compile(r'\[ ((?!.*-v)[\w ./=!-]*|(! )?-[defnsz] "\$\w+[\w./-]*") \]')
_REDIRECTION = re.compile(r"\d?(>>?\|?|<+)&?[ \t]*([^\s;&|()`<>]*)")


@dataclass(frozen=True)
class Part:
    """One simple command, without its redirections."""

    typed: tuple[str, ...]  # as written, with the assignments before it
    words: tuple[str, ...] = ()  # with neither quotes nor assignments
    literal: bool = True  # no word is computed when it runs


@dataclass
class Line:
    parts: list[Part] = field(default_factory=list)
    targets: list[Part] = field(default_factory=list)  # files written to, one word each
    unclear: bool = False


def parse(text: str) -> Line:
    source = text.encode()
    root = Parser(_bash()).parse(source).root_node
    line = Line(unclear=root.has_error)
    code = bytearray(source)
    for node in _walk(root):
        if _is_inert(node):
            code[node.start_byte : node.end_byte] = b"x" * (node.end_byte - node.start_byte)
            continue
        line.unclear |= not _is_plain(node, source)
        if node.type == "file_redirect":
            line.targets += _targets(node)
        elif part := _part(node):
            line.parts.append(part)
        if len(line.parts) > MAX_PARTS:
            raise ToolError(f"The line has over {MAX_PARTS} commands. Put them in a script.")
    line.unclear |= bool(_MISREAD.search(code.decode(errors="replace")))
    return line


def guess(text: str) -> Line:
    """Whatever looks like a command or a target in an unclear line. Good only for refusing."""
    bare = re.sub(r"""\\\n|\$?['"]|\\""", "", text)
    targets = [Part((to,), (to,)) for how, to in _REDIRECTION.findall(bare) if ">" in how and to]
    pieces = re.split(r"[;&|()`\n]", _REDIRECTION.sub(" ", bare))
    commands = dict.fromkeys(tuple(piece.split()) for piece in pieces)
    return Line([Part(words, words) for words in commands if words], targets, unclear=True)


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def _walk(root: Node) -> Iterator[Node]:
    stack = [(root, 0)]
    while stack:
        node, depth = stack.pop()
        if depth > MAX_DEPTH:
            raise ToolError(f"The line chains or nests over {MAX_DEPTH} commands. Split it.")
        yield node
        if node.type != "test_command" or not _PLAIN_TEST.fullmatch(_text(node)):
            stack += ((child, depth + 1) for child in reversed(node.named_children))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _is_inert(node: Node) -> bool:
    """Text in which bash expands nothing."""
    if node.type == "heredoc_body" and node.parent:
        return any(c.type == "heredoc_start" and _text(c)[0] in "'\"" for c in node.parent.children)
    return node.type == "raw_string"


def _is_plain(node: Node, source: bytes) -> bool:
    """Whether bash is sure to read this node as the grammar did."""
    match node.type:
        case "test_command":
            return bool(_PLAIN_TEST.fullmatch(_text(node)))
        case "expansion":
            return bool(re.fullmatch(r"\$\{\w+\}", _text(node)))
        case "simple_expansion":
            return bool(re.fullmatch(r"\$(\w+|[?@*#$!-])", _text(node)))
        case "command_substitution" if source[node.start_byte] == ord("`"):
            return not re.search(r"""[`\\'"#\n]""", _text(node)[1:-1])
        case "command_substitution":
            return _text(node).startswith("$(") and not _text(node).startswith("$((")
        case "compound_statement":
            return _text(node)[:2] in ("{ ", "{\n")
        case "comment":
            return source[node.start_byte - 1 : node.start_byte] in b" \t\n"
        case "for_statement":  # `for PATH in ...` would change what the next command is
            return bool(re.match(r"for +[a-z][a-z0-9]* ", _text(node)))
        case "file_redirect":  # the grammar takes a command's later words for destinations
            return len(node.children_by_field_name("destination")) <= 1 and "\n" not in _text(node)
        case "heredoc_redirect":
            return _is_plain_heredoc(node, source)
        case kind if kind in _COMMANDS:
            gaps = (source[a.end_byte : b.start_byte] for a, b in pairwise(node.children))
            return all(map(_BETWEEN_WORDS.fullmatch, gaps))
        case "heredoc_body":  # the grammar misses some substitutions here
            return not _SUBSTITUTION.search(_text(node))
        case kind if kind in _TEXT:
            bare = _ESCAPE.sub("", _text(node))
            split = kind == "word" and re.search(r"""[\s;&|<>()'"]""", bare)
            return not split and not _SUBSTITUTION.search(bare)
    return node.type in _PLAIN


def _is_plain_heredoc(node: Node, source: bytes) -> bool:
    """Its text must start on the next line, and end at the first line that is its marker."""
    named = {child.type: child for child in node.children}
    start, end = named.get("heredoc_start"), named.get("heredoc_end")
    if not start or not end or node.child_by_field_name("argument"):
        return False
    if not (marker := re.fullmatch(r"""(['"]?)(\w+)\1""", _text(start))):
        return False
    first, *lines = source[start.end_byte : end.end_byte].split(b"\n")
    if "<<-" in named:
        lines = [line.lstrip(b"\t") for line in lines]
    ends = [n for n, line in enumerate(lines, 1) if line == marker[2].encode()]
    whole = source[end.end_byte : end.end_byte + 1] in b"\n"
    return ends == [len(lines)] and whole and not re.search(rb"""[\\'"`(#]|<<|[|&]\s*$""", first)


def _part(node: Node) -> Part | None:
    if node.type in _COMMANDS:
        children = [child for child in node.children if not child.type.endswith("_redirect")]
        assigned = node.type == "command"
        nodes = [c for c in children if not (assigned and c.type == "variable_assignment")]
        return _words(tuple(map(_text, children)), nodes)
    if node.type == "variable_assignment" and node.parent and node.parent.type not in _COMMANDS:
        return Part((_text(node),))
    if node.type == "test_command":
        words = tuple(_text(node).split())
        return Part(words, words)
    return None


def _words(typed: tuple[str, ...], nodes: list[Node]) -> Part:
    words = tuple(_unquote(_text(node)) for node in nodes)
    return Part(typed, words, not any(map(_is_computed, nodes)))


def _is_computed(node: Node) -> bool:
    bare = re.sub(r"""\\.|'[^']*'|"[^"$`\\]*\"""", "", _text(node))
    return bool(re.search(r"[$`(]|\{[^{]*(,|\.\.)", bare))


def _unquote(word: str) -> str:
    if not re.search(r"""['"\\]""", word):
        return word
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word


def _targets(redirect: Node) -> list[Part]:
    operator = next((child.type for child in redirect.children if not child.is_named), "")
    destination = redirect.child_by_field_name("destination")
    if ">" not in operator or not destination or destination.type == "process_substitution":
        return []
    target = _words((_text(destination),), [destination])
    duplicates = operator == ">&" and re.fullmatch(r"\d+-?|-", target.words[0])
    return [] if duplicates or target.words[0] in _NO_FILE else [target]
