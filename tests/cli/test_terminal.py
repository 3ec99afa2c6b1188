"""`orq send` on a real terminal."""

from harness import call, held, until


def test_a_terminal_gets_a_live_tree_then_markdown_with_nothing_dropped(orq, model, terminal):
    answer = "**Done**: Vec<String> [/x] a\x1b[2Jb"
    model.on("go", call("abrir", colegas=[{"nombre": "Bruno", "tarea": "look"}]), "waiting", answer)
    model.on("look", slow := held("seen"))
    terminal.run("send", "Ana", "go")
    terminal.shows("└─ Bruno")
    slow.release()
    screen = terminal.shows("exit 0")
    assert screen.count(r"Done: Vec<String> [/x] a\x1b[2Jb") == 1
    assert "└─" not in screen


def test_questions_are_asked_in_place_and_only_a_deliberate_answer_counts(orq, model, terminal):
    writes = [call("escribir", ruta=name, contenido=f"in {name}\n") for name in "abc"]
    model.on("go", slow := held(writes[0]), *writes[1:], "end")
    terminal.run("send", "Ana", "go")
    terminal.shows("thinking")
    terminal.press("y", "Enter")  # before there is a question
    until(terminal.has_unread_line)
    slow.release()
    terminal.shows("[n]o")
    terminal.press("a different file", "Enter")
    until(lambda: terminal.shows("[n]o").count("[n]o") == 2)
    terminal.press("n not that one", "Enter", "y", "Enter")
    terminal.shows("+in b")
    orq.answer("no")
    terminal.shows("Settled elsewhere")
    until(lambda: "[n]o" in terminal.shows("+in c").partition("+in c")[2])
    terminal.press("y", "Enter")
    terminal.shows("exit 0")
    assert [path.name for path in orq.project.glob("?")] == ["c"]
    assert "not that one" in model.asked("go")[1].results[0]


def test_an_agents_own_question_takes_words_and_the_figures_come_last(orq, model, terminal):
    asking = call("preguntar", pregunta="Which port?", opciones=["80", "8080"])
    model.on("go", asking, lambda request: f"I heard {request.results[0]}")
    terminal.run("send", "go")
    assert "2. 8080" in terminal.shows("your own answer")
    terminal.press("no idea", "Enter")
    screen = terminal.shows("exit 0")
    assert "no idea" in screen.partition("I heard")[2].partition("done ·")[0]
