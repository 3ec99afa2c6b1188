"""Markdown as a tree of plain values, which the page makes into elements. Text is never markup."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from msgspec import Struct
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String
from pygments.util import ClassNotFound

from projections.views.display import visible

MAX_HIGHLIGHTED_CHARS = 50_000
LINK_SCHEMES = ("http://", "https://", "mailto:")
# More text can still change the last block, and can join it to the one before.
UNSETTLED_BLOCKS = 2
COLOURS = [
    (Comment, "comment"),
    (Keyword, "keyword"),
    (String, "string"),
    (Number, "number"),
    (Name.Function, "name"),
    (Name.Class, "name"),
    (Name.Tag, "name"),
    (Generic.Inserted, "added"),
    (Generic.Deleted, "removed"),
]
# A reference's definition would vanish from the page, and change blocks that are already drawn.
_parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_parser.disable("reference")


class Element(Struct, array_like=True):
    tag: str
    children: "list[Element | str]"
    attributes: dict[str, str] = {}


Nodes = list[Element | str]


def clean(text: str) -> str:
    return visible(text.replace("\r\n", "\n"))


def render(text: str) -> Nodes:
    return _each(_blocks(text))


class Draft:
    """Text that arrives in pieces. Settled blocks are given once, and not parsed again."""

    def __init__(self) -> None:
        self.unsettled = ""

    def take(self) -> tuple[Nodes, Nodes]:
        """The blocks that have settled since the last call, and those that may still change."""
        blocks = _blocks(self.unsettled)
        settled, open_ = blocks[:-UNSETTLED_BLOCKS], blocks[-UNSETTLED_BLOCKS:]
        if settled and open_[0].map:
            self.unsettled = self.unsettled.split("\n", open_[0].map[0])[-1]
        return _each(settled), _each(open_)


def _blocks(text: str) -> list[SyntaxTreeNode]:
    text = clean(text)
    tokens = _parser.parse(text)
    levels = (each.level for token in tokens for each in [token, *(token.children or [])])
    # The parser drops blocks that are nested deeper.
    if max(levels, default=0) >= _parser.options["maxNesting"] - 1:
        tokens = [Token("fence", "code", 0, content=text)]
    return SyntaxTreeNode(tokens).children


def _each(nodes: list[SyntaxTreeNode]) -> Nodes:
    return [each for node in nodes for each in _nodes(node)]


def _nodes(node: SyntaxTreeNode) -> Iterator[Element | str]:
    match node.type:
        case "text":
            if node.content:
                yield visible(node.content)  # `&#x202e;` is a control character by now
        case "softbreak" | "hardbreak":
            yield Element("br", [])
        case "code_inline":
            yield Element("code", [node.content])
        case "fence" | "code_block":
            language = node.info.strip().partition(" ")[0]
            code = highlight(node.content.removesuffix("\n"), language)
            yield Element("pre", code, {"data-language": language})
        case "link" | "image":  # an image is never fetched
            yield from _link(str(node.attrs.get("href") or node.attrs.get("src") or ""), node)
        case "em" | "strong" if _is_code(node):
            yield from [node.markup, *_each(node.children), node.markup]
        case _ if node.type == "inline" or node.hidden:
            yield from _each(node.children)
        case _:
            kept: dict[str, str] = {
                name: str(node.attrs[name]) for name in ("start", "style") if name in node.attrs
            }
            yield Element(node.tag, _each(node.children), kept)


def _link(address: str, node: SyntaxTreeNode) -> Nodes:
    label = _each(node.children) or [address]
    if address.lower().startswith(LINK_SCHEMES):
        return [Element("a", label, {"href": address, "title": address})]
    return label if label == [address] else [*label, f" ({address})"]


def _is_code(emphasis: SyntaxTreeNode) -> bool:
    """`__init__.py`, `2**3**4` and `src/**/a/**` are not emphasis."""
    if emphasis.markup == "__":
        return True
    before = emphasis.previous_sibling
    last = before.content[-1:] if before and before.type == "text" else ""
    return last == "/" or (last.isascii() and last.isalnum())


@lru_cache(64)
def _lexer(language: str) -> Lexer | None:
    try:
        return find_lexer_class_by_name(language)()
    except ClassNotFound:
        return None


def highlight(code: str, language: str) -> Nodes:
    """Its texts, joined, are exactly `code`."""
    lexer = _lexer(language) if language and len(code) <= MAX_HIGHLIGHTED_CHARS else None
    if not lexer:
        return [code]
    pieces = [
        (next((name for family, name in COLOURS if kind in family), None), text)
        for _, kind, text in lexer.get_tokens_unprocessed(code)
    ]
    if "".join(text for _, text in pieces) != code:
        return [code]
    nodes: Nodes = []
    for colour, run in groupby(pieces, key=lambda piece: piece[0]):
        text = "".join(text for _, text in run)
        nodes.append(Element("span", [text], {"class": colour}) if colour else text)
    return nodes
