"""Scores a file of labelled orders: python tests/support/labelled_orders.py FILE

Each line is `typed | WORDS | MEANT` or `spoken | WORDS | MEANT`, and `\\n` in WORDS is a line end.
MEANT is `task NAME`, `any`, `new`, `new NAME`, `stop all`, `stop NAME...`, `dismiss NAME...`,
`recall NAME`, `undo`, `undo NAME`, `progress`, `progress NAME`, `talk NAME NAME@PROJECT`, or
`unclear` when nothing should be done unasked. What follows a colon in MEANT is not compared.
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from canvas.orders.interpreter import readings
from canvas.orders.kinds import Act, Talk, Task, Unclear, Which
from projections.wire.api import AgentView

HERE = "/code/web"


def agent(name, project="web", **fields):
    blank = dict.fromkeys(AgentView.__struct_fields__)
    return AgentView(
        **blank | {"name": name, "project": project, "path": f"/code/{project}"} | fields
    )


IDLE = ["Carlos", "Elena", "Helena", "Víctor", "Ximena", "Sean", "agente-2", "revisor"]
TEAM = [
    *(agent(name, state="working") for name in ["Ana", "Bruno", "Carla"]),
    *(agent(name, state="idle") for name in IDLE),
    *(agent(name, state="dismissed") for name in ["Marta", "Diego"]),
    *(agent(name, "tienda") for name in ["Luis", "Ana", "Sofía"]),
    *(agent(name, "billing-api") for name in ["Luisa", "Peter"]),
]


def label(order):
    """An order as the phrase files write it."""
    match order:
        case Task("", text, new):
            return f"{'new' if new else 'any'}: {text}"
        case Task(name, text, new):
            return f"{'new' if new else 'task'} {name}: {text}"
        case Act(verb, names):
            return f"{'stop' if verb == 'cancel' else verb} {' '.join(names) or 'all'}"
        case Talk(name, other, topic):
            return f"talk {name} {other}: {topic}"
        case Which(_, options):
            tasks = [each for each in options if not isinstance(each, Act)]
            names = [("+" if getattr(each, "new", False) else "") + each.agent for each in tasks]
            return " ".join(["which", *filter(None, names)])
    return "unclear"


def is_meant(order, meant):
    verb, *names = meant.partition(":")[0].split()
    got, *got_names = label(order).partition(":")[0].split()
    anyone = verb in ("undo", "progress") and not names
    return verb == got and (anyone or set(names) == set(got_names))


@dataclass
class Score:
    total: int = 0
    asked: int = 0
    faults: list = field(default_factory=list)


def fault_of(reading, meant):
    order = reading.order
    if isinstance(order, Task | Act | Talk):
        return None if is_meant(order, meant) else "wrong"
    options = order.options if isinstance(order, Which) else []
    if meant.startswith("stop") and not (options and is_meant(options[0], meant)):
        return "stop not first"
    offered = any(is_meant(each, meant) for each in [*options, *reading.others])
    return None if offered or meant == "unclear" else "not offered"


def score(file):
    result = Score()
    for line in file.read_text("utf-8-sig").splitlines():
        if not line.strip() or line.startswith("#"):
            continue
        how, _, rest = line.partition(" | ")
        text, _, meant = rest.rpartition(" | ")
        reading = readings(text.replace("\\n", "\n"), TEAM, HERE, how.strip() == "spoken")
        result.total += 1
        result.asked += isinstance(reading.order, Which | Unclear)
        if fault := fault_of(reading, meant.strip()):
            result.faults.append((fault, line, reading.order))
    return result


if __name__ == "__main__":
    result = score(Path(sys.argv[1]))
    for fault in result.faults:
        print(*fault, sep="\n    ")
    kinds = [fault for fault, _, _ in result.faults]
    counts = [f"{kinds.count(kind)} {kind}" for kind in ("wrong", "stop not first", "not offered")]
    print(f"{result.total} orders: {result.asked} asked", *counts, sep=", ")
