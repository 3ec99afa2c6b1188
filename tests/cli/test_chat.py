"""`orq chat` on a real terminal."""

import io
import os
import random
import re
import signal

import pytest
from harness import call, held, until
from PIL import Image


def said(orq, agent="Ana"):
    """All that the user sent, from the log."""
    events = orq.events(orq.agents()[agent], agent=agent)
    return [e["text"] for e in events if e.get("steer") or e["type"] == "request_received"]


def test_text_typed_during_a_run_steers_or_queues_and_esc_keeps_the_draft(orq, model, terminal):
    model.on("go", slow := held(call("buscar", patron="x")))
    model.on("use tabs", "tabs it is")
    model.on("later", stuck := held("never"))
    terminal.run("chat")
    terminal.shows("new agent")
    terminal.press("go", "Enter")
    terminal.shows("thinking")
    slow.reached()
    terminal.press("use tabs", "Enter", "later", "Tab", "half a 文")
    terminal.shows("queued › later")
    slow.release()
    stuck.reached()
    terminal.press("Escape")
    screen = terminal.frame("cancelled ·")
    assert "› half a 文" in screen.partition("cancelled ·")[2] and "tabs it is" in screen
    results = orq.events(orq.agents()["Ana"], "result_returned")
    assert [event["status"] for event in results] == ["done", "cancelled"]


def test_a_plan_is_approved_and_carried_out_and_coming_back_shows_it(orq, model, terminal):
    write = call("escribir", ruta="a.txt", contenido="new line\n")
    model.on("go", write, "My plan.")
    model.on("Carry out the plan.", write, "Made it.")
    terminal.run("chat")
    terminal.shows("claude")
    terminal.press("BTab", "BTab", "BTab", "go", "Enter")
    terminal.choose("Yes, and accept")
    assert not (orq.project / "a.txt").exists()
    terminal.press("Enter")
    terminal.shows("1 file changed")
    terminal.shows("Ana · edits")
    terminal.press("/land planned", "Enter")
    terminal.shows("Made the branch planned")
    assert orq.git("show", "planned:a.txt") == "new line\n"
    terminal.press("/undo", "Enter")
    until(lambda: not (orq.project / "a.txt").exists())
    terminal.run("chat", "--continue")
    screen = terminal.frame("Made it.")
    assert "› go" in screen and "write a.txt +1 -0" in screen and "+new line" in screen


def test_undo_asks_in_the_chat_about_what_a_command_changed(orq, model, terminal):
    model.on("go", call("ejecutar", comando="echo x > a.txt"), "Made it.")
    terminal.run("chat", "--yes")
    terminal.shows("claude")
    terminal.press("go", "Enter")
    terminal.shows("1 file changed")
    terminal.press("/undo", "Enter")
    assert "possibly someone else's" in terminal.shows("Go on with /undo?")
    terminal.choose("Yes")
    assert (orq.project / "a.txt").exists()
    terminal.press("Enter")
    until(lambda: not (orq.project / "a.txt").exists())


def test_commands_and_pastes_stay_here_and_files_go_along(orq, model, terminal, tmp_path):
    model.on("", lambda request: "Heard.")
    orq.write("src/shop/prices.py", "")
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    (dropped := tmp_path / "my shot.png").write_bytes(picture.getvalue())
    (key := tmp_path / ".env").write_text("PASSWORD=hunter2hunter2")
    terminal.run("chat", "Ana")
    terminal.shows("claude")
    terminal.press("/review it", "Enter", "!echo $((6 * 7)); exit 3", "Enter")
    terminal.shows("There is no command /review")
    terminal.shows("exit 3 ·")
    terminal.press("see @pric")
    terminal.shows("src/shop/prices.py")
    terminal.press("Tab")
    for pasted in (f"'{dropped}'", f"{key} ", "/exit\n!行\n" * 5000):
        terminal.paste(pasted)
    terminal.shows("10000 lines")
    terminal.press("Enter")
    terminal.shows("Heard.")
    [request] = model.requests
    assert "\n42\n" in request.text and "hunter2" not in request.text
    assert [block["type"] for block in request.fresh].count("image") == 1
    assert said(orq) == [f"see @src/shop/prices.py {dropped} {key} " + "/exit\n!行\n" * 5000]


def test_commands_typed_ahead_run_in_turn_and_esc_names_those_it_drops(orq, terminal):
    os.mkfifo(gate := orq.project / "gate")
    terminal.run("chat")
    terminal.shows("claude")
    terminal.press("!cat gate > a", "Enter", "!cat a; cat gate", "Enter", "!touch b", "Enter")
    terminal.shows("next › !touch b")
    gate.write_text("first done\n")
    terminal.shows("first done")
    terminal.press("Escape")
    terminal.shows("Not run: !touch b")
    terminal.press("!exit 7", "Enter")
    terminal.shows("exit 7 ·")
    assert not (orq.project / "b").exists()


def test_a_command_typed_ahead_of_a_resume_is_about_the_resumed_agent(orq, model, terminal):
    for name in ("Ana", "Bruno"):
        model.on("go", call("escribir", ruta=name, contenido="x"), f"{name} did.", agent=name)
        orq.send("go", name, yes=True)
    terminal.run("chat", "Ana")
    terminal.shows("Ana did.")
    os.kill(daemon := orq.daemon.pid, signal.SIGSTOP)
    try:
        terminal.press("/resume Bruno", "Enter", "/undo", "Enter", "!ls > left", "Enter", "typed")
        terminal.shows("› typed")
    finally:
        os.kill(daemon, signal.SIGCONT)
    terminal.shows("exit 0 ·")
    assert orq.read("left").split() == ["Ana", "left"]


def test_a_near_name_is_asked_about_and_a_refused_message_comes_back(orq, model, terminal):
    model.on("", lambda request: "hello there")
    orq.send("hi", "Bruno")
    terminal.run("chat", "Brun")
    terminal.shows("Which agent is Brun?")
    terminal.press("again", "Enter")
    until(lambda: "› again" in terminal.shows("nothing was sent").partition("nothing was")[2])
    terminal.run("chat", "Brun")
    terminal.choose("Bruno")
    terminal.press("Enter")
    terminal.shows("hello there")
    terminal.press("again", "Enter")
    terminal.shows("hello there", times=2)
    terminal.press("C-d")
    assert "orq chat Bruno" in terminal.shows("exit 0")
    assert list(orq.agents()) == ["Bruno"]


def test_only_a_selected_choice_answers_a_question(orq, model, terminal):
    asking = call("preguntar", pregunta="Which port?", opciones=["80"])
    writes = [call("escribir", ruta=name, contenido="x") for name in "ab"]
    model.on("go", *writes, asking, lambda request: f"I heard {request.results[0]}")
    terminal.run("chat")
    terminal.press("go", "Enter")
    terminal.shows("No, and say why")
    terminal.press("y", "Enter")
    terminal.shows("Typing never answers")
    terminal.choose("Yes")
    terminal.press("Enter")
    terminal.shows("Ana wants to write b")
    terminal.choose("No, and say why")
    terminal.press("wrong file", "Enter")
    terminal.choose("Answer in your own words")
    terminal.press("8080", "Enter")
    assert "8080" in terminal.shows("done ·").partition("I heard")[2]
    assert [path.name for path in orq.project.glob("?")] == ["a"]
    assert "wrong file" in model.requests[2].results[0] and said(orq) == ["go"]


def test_keys_at_random_moments_are_never_lost_and_answer_nothing(own_orq, model, terminal):
    """Through runs, questions that are answered elsewhere, and crashes of the daemon."""
    orq = terminal.orq = own_orq
    chance = random.Random(1)

    def reply(request):
        if request.turn % 3 == 2:
            return call("preguntar", pregunta=f"Number {request.turn}?", opciones=["y", "n"])
        return call("escribir", ruta=f"f{request.turn}", contenido="x")

    model.on("", reply)
    terminal.run("chat", "Ana")
    terminal.shows("claude")
    typed, refusals = [], 0
    for step in range(60):
        word = chance.choice(["y", "yes", "a", "1", "n", "always", "漢"])
        typed.append(chance.choice([word, word, f"{word}<{step}>", ""]))
        terminal.press("-l", typed[-1])
        terminal.press(chance.choice(["Enter", "Enter", "Enter", "End"]))
        if step % 30 == 20:
            orq.kill()
            orq.start()
        elif step % 10 == 5:  # the next question comes up while the typing goes on
            typed.append("more")
            terminal.press("more", "Enter")
            orq.answer("no")
            refusals += 1
    terminal.press("<end>", "Enter")
    until(lambda: orq.agents() and "<end>" in "".join(said(orq)))
    assert re.sub(r"\s", "", "".join(said(orq))) == "".join(typed) + "<end>"
    assert len(orq.events(orq.agents()["Ana"], "question_answered")) == refusals
    assert not list(orq.project.glob("f*"))


def test_a_mode_that_the_key_only_passes_through_never_applies(orq, model, terminal):
    model.on("go", slow := held(call("escribir", ruta="a", contenido="x")), "gave up")
    terminal.run("chat", "Ana")
    terminal.shows("claude")
    terminal.press("go", "Enter")
    terminal.shows("thinking")
    terminal.press("BTab", "BTab", "BTab")
    terminal.shows("mode: plan")
    slow.release()
    terminal.shows("gave up")
    assert [event["mode"] for event in orq.events(orq.agents()["Ana"], "mode_changed")] == ["plan"]
    assert not (orq.project / "a").exists()


def test_a_custom_command_is_completed_and_sent(orq, model, terminal):
    orq.write(
        ".claude/commands/review.md", "---\ndescription: Look it over\n---\nCheck $ARGUMENTS."
    )
    model.on("/review", "All is well.")
    terminal.run("chat", "Ana")
    terminal.shows("claude")
    terminal.press("/", "rev")
    terminal.shows("Look it over")
    terminal.press("iew a.py", "Enter")
    terminal.shows("All is well.")
    assert b"Check a.py." in model.requests[0].data


@pytest.mark.parametrize("letters", [50, 100])
def test_narrowing_under_a_long_input_line_leaves_no_pieces(terminal, letters):
    terminal.run("chat", columns=60)
    terminal.shows("claude")
    terminal.press("!echo kept", "Enter")
    terminal.shows("exit 0 ·")
    terminal.press("z" * letters + "END")
    terminal.frame("END")
    terminal.tmux("resize-window", "-x", 30)
    screen = terminal.frame("…")
    assert screen.count("─" * 24) == 2 and screen.count("z") == letters
    assert "your next message" in screen.replace("\n", "")


def test_narrowing_during_a_run_leaves_no_old_frame(orq, model, terminal):
    line = "echo some long line of output that is nearly sixty wide"
    model.on("go", call("ejecutar", comando=f"{line}; sleep 60"))
    terminal.run("chat", "--yes", columns=60)
    terminal.shows("claude")
    terminal.press("go", "Enter")
    terminal.frame("    some long")
    terminal.tmux("resize-window", "-x", 20)
    assert terminal.frame("    some long line…").count("Ana · yes") == 1
