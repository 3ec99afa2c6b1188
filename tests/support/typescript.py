"""Writes the canvas's messages as TypeScript types, for `tsc` to check the page against."""

import json
from pathlib import Path

from msgspec import inspect

from canvas.orders.kinds import Reading
from canvas.server import messages
from canvas.server.history.review import Review
from canvas.server.views import transcript
from canvas.server.views.timeline import Moment
from projections.wire.evidence import Landed
from projections.wire.history import UndoPlan
from projections.wire.settings import CommandView

FILE = Path(__file__).parents[2] / "canvas/page/base/messages.d.ts"
ROOTS = {"ToPage": messages.ToPage, "FromPage": messages.FromPage, "Row": transcript.Row}
PLAIN = {
    inspect.StrType: "string",
    inspect.IntType: "number",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
    inspect.NoneType: "null",
    inspect.AnyType: "any",
}
declared = {}


def name_of(kind):
    match kind:
        case inspect.StructType():
            return declare(kind)
        case inspect.UnionType():
            return f"({' | '.join(map(name_of, kind.types))})"
        case inspect.LiteralType():
            return f"({' | '.join(map(json.dumps, kind.values))})"
        case inspect.CollectionType():
            return f"{name_of(kind.item_type)}[]"
        case inspect.TupleType():
            return f"[{', '.join(map(name_of, kind.item_types))}]"
        case inspect.DictType():
            return f"Record<string, {name_of(kind.value_type)}>"
    return PLAIN[type(kind)]


def declare(struct):
    name = struct.cls.__name__
    if name not in declared:
        declared[name] = ""  # it may hold itself
        fields = [f"{f.name}{'' if f.required else '?'}: {name_of(f.type)}" for f in struct.fields]
        if struct.tag:
            fields.insert(0, f'type: "{struct.tag}"')
        declared[name] = ("[{}]" if struct.array_like else "{{ {} }}").format(", ".join(fields))
    return name


if __name__ == "__main__":
    declared |= {name: name_of(inspect.type_info(root)) for name, root in ROOTS.items()}
    for reply in (Reading, transcript.CallDetail, Review, Moment, Landed, UndoPlan, CommandView):
        declare(inspect.type_info(reply))
    FILE.write_text("".join(f"export type {name} = {body};\n" for name, body in declared.items()))
