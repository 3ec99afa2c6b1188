import json
from itertools import permutations

import pytest

from projections.state.calls import subject_of


@pytest.mark.parametrize(
    ("name", "arguments", "declared", "expected"),
    [
        ("editar", {"viejo": "README.md", "nuevo": "x", "ruta": "app.py"}, None, "app.py"),
        ("ejecutar", {"segundos": "60", "comando": "make"}, None, "make"),
        ("buscar", {"ruta": "src", "patron": "TODO"}, None, "TODO"),
        ("decir", {"mensaje": "hi", "agente": "Ana"}, None, "Ana"),
        ("mcp__db__query", {"base": "shop", "sql": "select 1"}, "sql", "select 1"),
        ("unknown", {"b": "second", "n": 1, "a": "first"}, None, "first"),
        ("abrir", {"colegas": []}, None, ""),
    ],
)
def test_the_order_of_keys_means_nothing(name, arguments, declared, expected):
    for items in permutations(arguments.items()):
        assert subject_of(name, json.dumps(dict(items)).encode(), declared) == expected
