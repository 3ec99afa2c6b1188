"""An index of another version or shape is made again from the events."""

from contextlib import closing

import msgspec
import pytest
from harness import call

from events.log import find
from events.log.reader import Reader
from orchestrator.engine.indexed import index_version, is_sound

HARMS = [
    """UPDATE agents SET view = '{"name": 7}' WHERE name = 'Ana'""",
    "UPDATE agents SET view = NULL",
    "ALTER TABLE agents DROP COLUMN view",
    "ALTER TABLE agents RENAME COLUMN name TO who",
    "ALTER TABLE keys ADD COLUMN more",
]


def test_the_version_follows_every_field_at_any_depth():
    def version(*fields):
        inner = msgspec.defstruct("Inner", fields)
        return index_version(msgspec.defstruct("View", [("inner", list[inner])]))

    shapes = [[("a", int)], [("a", str)], [("b", int)], [("a", int), ("b", int, 0)]]
    assert len({version(*shape) for shape in shapes}) == len(shapes)
    assert version(("a", int)) == version(("a", int))


@pytest.mark.parametrize("harm", HARMS)
def test_a_misshapen_index_is_noticed_read_around_and_rebuilt(mortal, model, harm):
    model.on("lead", call("abrir", colegas=[{"nombre": "Bruno", "tarea": "help"}]), "wait", "done")
    model.on("help", "helped")
    sent = mortal.send("lead", "Ana")
    before = mortal.agents()
    mortal.daemon.stop()
    mortal.daemon.sql(harm)
    with closing(Reader(mortal.home.log)) as reader:
        assert not is_sound(reader)
        for name in ("bruno", "last"):
            assert find.session(reader, name, str(mortal.project)) == sent["session"]
    mortal.start()
    assert mortal.agents() == before
    mortal.daemon.stop()
    with closing(Reader(mortal.home.log)) as reader:
        assert is_sound(reader)
