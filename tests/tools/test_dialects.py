"""What is unambiguous is translated, and nothing that carries meaning is dropped."""

import subprocess

import pytest

from orchestrator.team import catalog as team
from tools import catalog
from tools.dialects import translate
from tools.shell.folder import in_folder

OFFERED = {n: set(t.arguments.model_fields) for n, t in (catalog.TOOLS | team.TOOLS).items()}
LS = {"comando": "ls"}


@pytest.mark.parametrize(
    ("name", "given", "true_name", "meant"),
    [
        ("Read", {"file_path": "a", "offset": 3}, "leer", {"ruta": "a", "desde": 3}),
        ("leer", {"path": "a", "líneas": 2, "x": None}, "leer", {"ruta": "a", "lineas": 2}),
        (
            "read_file",
            {"path": "a", "start_line": 3, "end_line": 4},
            "leer",
            {"ruta": "a", "desde": 3, "lineas": 2},
        ),
        (
            "str_replace_editor",
            {"command": "view", "path": "a", "view_range": [5, 6]},
            "leer",
            {"ruta": "a", "desde": 5, "lineas": 2},
        ),
        ("read", {"path": "a", "start": 3, "end_line": -1}, "leer", {"ruta": "a", "desde": 3}),
        ("ls", {}, "leer", {"ruta": "."}),
        ("Grep", {"pattern": "x", "type": "go"}, "buscar", {"patron": "x", "glob": "*.go"}),
        ("Glob", {"pattern": "**/*.py"}, "buscar", {"glob": "**/*.py"}),
        (
            "Grep",
            {"pattern": "x", "-i": True, "-n": True, "-A": 4, "output_mode": "content"},
            "buscar",
            {"patron": "(?i)x", "contexto": 4},
        ),
        ("buscar", {"patrón": "f(", "literal": True}, "buscar", {"patron": r"f\("}),
        (
            "Edit",
            {"file_path": "a", "old_string": "x", "new_string": "", "replace_all": True},
            "editar",
            {"ruta": "a", "viejo": "x", "nuevo": "", "todas": True},
        ),
        ("write", {"path": "a", "content": "[1]"}, "escribir", {"ruta": "a", "contenido": "[1]"}),
        ("ejecutar", LS | {"description": "List"}, "ejecutar", LS),
        ("Bash", {"command": "ls", "timeout": 1500}, "ejecutar", LS | {"segundos": 1.5}),
        ("bash", {"command": "ls", "timeout": 30}, "ejecutar", LS | {"segundos": 30}),
        ("ejecutar", LS | {"timeout": 120000}, "ejecutar", LS | {"segundos": 120}),
        (
            "shell",
            {"command": ["ls", "a b"], "workdir": "c d"},
            "ejecutar",
            {"comando": "cd 'c d' && ls 'a b'"},
        ),
        ("abrir", {"colegas": '[{"task": "t"}]'}, "abrir", {"colegas": [{"tarea": "t"}]}),
        ("abrir", {"tarea": "t"}, "abrir", {"colegas": [{"tarea": "t"}]}),
        (
            "AskUserQuestion",
            {"questions": [{"question": "q", "header": "h", "options": [{"label": "a"}]}]},
            "preguntar",
            {"pregunta": "q", "opciones": ["a"]},
        ),
    ],
)
def test_a_known_spelling_becomes_a_valid_call(name, given, true_name, meant):
    assert translate(name, given, OFFERED) == (true_name, meant)
    (catalog.TOOLS | team.TOOLS)[true_name].arguments.model_validate(meant)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("ejecutar", LS | {"timeout": 1800}),  # seconds or milliseconds
        ("Bash", LS | {"timeout": 30}),
        ("bash", LS | {"timeout": 0}),  # no limit, which cannot be had
        ("ejecutar", LS | {"env": {"A": "1"}}),
        ("ejecutar", LS | {"command": "rm x"}),
        ("escribir", {"ruta": "a", "contenido": "x", "append": True}),
        ("escribir", {"ruta": "a", "contenido": "x", "encoding": "latin-1"}),
        ("Grep", {"pattern": "x", "output_mode": "count"}),
        ("Grep", {"pattern": "x", "-v": True}),
        ("Task", {"prompt": "fix it", "subagent_type": "general-purpose"}),
        ("MultiEdit", {"file_path": "a", "edits": [{"old": "a", "new": "b"}, {"path": "b"}]}),
    ],
)
def test_what_cannot_be_translated_is_left_to_be_refused(name, given):
    true_name, meant = translate(name, given, OFFERED)
    with pytest.raises(ValueError, match="Extra inputs"):
        catalog.TOOLS[true_name].arguments.model_validate(meant)


def test_an_alias_reaches_only_a_tool_that_was_offered():
    assert translate("Bash", {"command": "ls"}, {"leer": {"ruta"}}) == ("Bash", {"command": "ls"})


@pytest.mark.parametrize("line", ["echo a", "true; echo a", "false || echo a", "true & echo a #"])
def test_no_part_of_a_line_runs_in_the_wrong_folder(tmp_path, line):
    def output(folder):
        command = ["bash", "-c", in_folder(folder, line)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).stdout

    (tmp_path / "-here").mkdir()
    assert (output("-here"), output("absent")) == (b"a\n", b"")
