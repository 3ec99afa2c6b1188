"""A receipt says what the log knows, whatever the colleague says."""

from harness import call, held, until


def wake_after(orq, model, colleagues, **settings):
    model.on("lead it", call("abrir", colegas=colleagues), "Waiting.", "Over.")
    assert orq.send("lead it", **settings)["text"] == "Over."
    return model.asked("lead it")[2].text


def test_a_pipe_hides_no_failure_and_edits_are_counted(orq, model):
    orq.write("a.py", "x = 1\n")
    tests = call("ejecutar", comando="(echo no tests ran; exit 4) | tail -3")
    edit = call("editar", ruta="a.py", viejo="x = 1", nuevo="x = 2\ny = 3")
    model.on("part one", [tests, edit], "Tests pass.")
    wake = wake_after(orq, model, [{"tarea": "part one"}], yes=True)
    assert "exit 4" in wake and "'no tests ran'" in wake and "(exit 0" not in wake
    assert "a.py (+2 -1)" in wake and "Changed after its last command: a.py" in wake


def test_a_colleagues_check_decides_and_a_later_change_by_another_is_named(orq, model):
    late = held(call("escribir", ruta="late.txt", contenido="x"))
    model.on("part one", "Done.", call("escribir", ruta="ok", contenido="x"), "Now done.")
    model.on("part two", late, "Done.", "Really.")
    colleagues = [
        {"nombre": "Bruno", "tarea": "part one", "comprobar": "test -f ok"},
        {"nombre": "Carla", "tarea": "part two", "comprobar": "echo 1 failed; false"},
    ]
    model.on("lead it", call("abrir", colegas=colleagues), "Waiting.", "Over.")
    sent = orq.submit("lead it", yes=True)
    until(lambda: orq.events(sent, "result_returned", "Bruno"))
    late.release()
    orq.wait(sent)
    bruno, carla = model.asked("lead it")[2].text.split("## Carla: failed")
    assert "Check: passed, `test -f ok`" in bruno and "after the check: late.txt" in bruno
    assert "Check: failed" in carla and "after the check: none" in carla
    told = model.asked("part one")[0].text
    assert "- Carla: part two" in told and "must pass: test -f ok" in told


def test_a_colleagues_check_needs_permission_as_any_command_does(orq, model):
    model.on("part one", "Done.")
    colleagues = [{"tarea": "part one", "comprobar": "touch ran"}]
    wake = wake_after(orq, model, colleagues, unattended=True)
    assert "Check: not run" in wake and not (orq.project / "ran").exists()


def test_lines_are_counted_in_the_files_that_a_command_changed(orq, model):
    orq.write("a.py", "x = 1\n")
    orq.write("old.py", "1\n2\n")
    orq.commit()
    edit = call("editar", ruta="a.py", viejo="x = 1", nuevo="x = 2")
    line = call("ejecutar", comando="echo y >> a.py; seq 3 > new.py; rm old.py")
    model.on("part one", [edit, line], "Done.")
    wake = wake_after(orq, model, [{"tarea": "part one"}], yes=True)
    assert "a.py (+2 -1), new.py (+3 -0), old.py (+0 -2)" in wake


def test_a_files_lines_are_counted_from_its_first_version_to_its_last(orq, model):
    def edit(path, old, new):
        return call("editar", ruta=path, viejo=old, nuevo=new)

    for path in "abc":
        orq.write(path, f"{path} = 1\n")
    edits = [edit("a", "1", "2"), edit("a", "2", "3"), edit("b", "1", "2"), edit("b", "2", "1")]
    mixed = [edit("c", "1", "2"), call("ejecutar", comando="sed -i s/2/3/ c"), edit("c", "3", "4")]
    model.on("part one", edits, mixed, "Done.")
    wake = wake_after(orq, model, [{"tarea": "part one"}], yes=True)
    assert "a (+1 -1), b (+0 -0), c (+1 -1)" in wake
