"""Agents' panels, in Chromium against a real daemon."""

import re

from browsing import gap
from harness import broken, call, held, reply_of, until
from playwright.sync_api import expect


def team(orq, model, *names):
    model.on("hire", call("abrir", colegas=[{"nombre": name} for name in names]), "Hired.")
    return orq.send("hire", "Ana")


def test_each_agent_of_the_project_has_a_live_panel_with_name_state_cost_and_conversation(
    orq, model, visit
):
    model.on("elsewhere", "Not here.")
    orq.other().send("elsewhere", "Luis")
    canvas = visit(orq)
    expect(canvas.page.get_by_text("No agents here yet")).to_be_visible()
    orq.write("a.txt", "hello\nworld\n")
    answer = held(reply_of("It greets.", usage={"output_tokens": 100_000}))
    model.on("read it", call("leer", ruta="a.txt"), call("ejecutar", comando="seq 9"), answer)
    orq.submit("read it", "Ana", yes=True, check="true")
    header = canvas.panel("Ana").locator("header")
    expect(header).to_contain_text(re.compile("Ana.*working.*orq · claude"))
    expect(canvas.conversation("Ana")).to_contain_text("2 lines")
    answer.release()
    expect(header).to_contain_text(re.compile(r"idle.*\$1\.0\d"))
    expect(canvas.conversation("Ana")).to_contain_text("done")
    rows = canvas.rows("Ana")
    assert rows[:4] == ["read it", "read a.txt 2 lines", "run seq 9 9", "It greets."]
    assert rows[4] == "check true exit 0"
    expect(canvas.agents).to_have_count(1)
    canvas.open()
    until(lambda: canvas.rows("Ana") == rows)


def test_typing_in_a_panel_sends_to_its_agent_and_ctrl_c_stops_it(orq, model, visit):
    team(orq, model, "Bruno")
    model.on("¿qué tal? ñ", never := held("Never said."))
    canvas = visit(orq)
    canvas.panel("Bruno").locator(".conversation").click()
    canvas.page.keyboard.type("¿qué tal? ñ\n")
    never.reached()
    assert model.asked("¿qué tal? ñ")[0].agent == "Bruno"
    expect(canvas.button("Stop Bruno")).to_be_visible()
    canvas.page.keyboard.press("Control+c")
    expect(canvas.conversation("Bruno")).to_contain_text("cancelled")
    expect(canvas.button("Stop Bruno")).to_be_hidden()  # or it would stop the old request again
    canvas.page.keyboard.press("ArrowUp")
    canvas.page.keyboard.press("Enter")
    never.reached(2)
    canvas.button("Stop Bruno").click()
    until(lambda: orq.agents()["Bruno"]["state"] == "idle")
    canvas.page.get_by_label("Message Bruno").fill("/clear")
    canvas.page.get_by_label("Message Bruno").press("Enter")
    expect(canvas.conversation("Bruno")).to_contain_text("conversation cleared")


def test_a_reply_shows_while_it_streams_and_once_when_it_is_logged(orq, model, visit):
    words = [f"word{number}" for number in range(300)]
    model.on("hi", "Hello.")
    model.on("stall", broken("stall", " ".join(words)))
    model.on("count", " ".join(words))
    orq.send("hi", "Ana")
    canvas = visit(orq, viewport={"width": 700, "height": 600})
    expect(canvas.conversation("Ana")).to_contain_text("Hello.")
    orq.submit("stall", "Ana")
    expect(canvas.conversation("Ana")).to_contain_text("word280")
    orq.act("cancel", "Ana")
    expect(canvas.conversation("Ana")).to_contain_text(re.compile(r"stall\s*cancelled"))
    model.pace = 0.002
    orq.send("count", "Ana")
    until(lambda: canvas.rows("Ana")[-1].startswith("done"))
    assert canvas.rows("Ana")[-3:-1] == ["count", " ".join(words)]
    expect(canvas.conversation("Ana").locator(".ending").last).to_be_in_viewport()
    canvas.page.get_by_label("Message Ana").focus()
    for _ in range(5):
        canvas.page.keyboard.press("PageUp")
    expect(canvas.conversation("Ana").get_by_text("Hello.")).to_be_in_viewport()


def test_a_colleagues_panel_comes_and_goes_and_a_recall_brings_its_conversation(orq, model, visit):
    canvas = visit(orq)
    team(orq, model, "Bruno", "Carla")
    model.on("remember", "Remembered.")
    orq.send("remember", "Bruno")
    expect(canvas.agents).to_have_count(3)
    expect(canvas.page.locator("#edges path[d^=M]")).to_have_count(2)
    canvas.catch_up(orq)  # the page would ask first, while it takes Bruno for busy
    canvas.button("Dismiss Bruno").click()
    expect(canvas.panel("Bruno")).to_have_count(0)
    expect(canvas.page.locator("#edges path")).to_have_count(1)
    assert orq.agents(all=1)["Bruno"]["state"] == "dismissed"
    canvas.button("Agents 2").click()
    canvas.page.locator(".menu").get_by_role("button", name="Recall Bruno").click()
    expect(canvas.conversation("Bruno")).to_contain_text("Remembered.")


def test_panels_never_overlap_and_their_places_outlast_the_canvas(orq, model, visit):
    team(orq, model, "Bruno", "Carla")
    canvas = visit(orq, viewport={"width": 1900, "height": 1000})
    page, carla = canvas.page, canvas.panel("Carla")
    before = carla.bounding_box()
    canvas.drag(carla.locator(".grip"), -60, -40)
    canvas.drag(carla.locator("h2"), 50, 10)
    after = carla.bounding_box()
    moved = [round(after[side] - before[side]) for side in ("x", "y", "width", "height")]
    assert moved == [50, 10, -60, -40]
    page.mouse.move(5, 300)
    page.mouse.wheel(30, 0)
    until(lambda: round(carla.bounding_box()["x"] - after["x"]) == -30)
    canvas.button("Zoom out").click()
    assert round(carla.bounding_box()["width"]) == round(after["width"] * 0.8)
    canvas.saved(orq, lambda layout: layout["view"]["zoom"] == 0.8)
    left = carla.bounding_box()
    canvas.process.terminate()
    expect(page.locator("#banner")).to_contain_text("The canvas has stopped")

    again = visit(orq, viewport={"width": 1900, "height": 1000})
    assert again.panel("Carla").bounding_box() == left
    model.on("more", call("abrir", colegas=[{} for _ in range(27)]), "More.")
    orq.send("more", "Bruno")
    expect(again.agents).to_have_count(30)
    assert again.panel("Carla").bounding_box() == left
    assert not again.overlaps()


def test_the_shell_is_a_real_terminal_in_the_agents_folder_and_outlasts_a_reload(orq, model, visit):
    orq.commit()
    model.on("hire", call("abrir", colegas=[{"nombre": "Bruno", "aislado": True}]), "Hired.")
    orq.send("hire", "Ana")
    folder = orq.agents()["Bruno"]["folder"]
    canvas = visit(orq, env={"SHELL": "/bin/sh"})
    keys, screen = canvas.page.keyboard, canvas.page.locator(".shell .xterm-rows")
    canvas.button("Shell in the folder of Bruno").click()
    expect(canvas.page.locator(".shell textarea")).to_be_focused()
    expect(screen).to_contain_text(re.compile("[$#]"))
    keys.insert_text(f"kept=$((6*7)); test -t 0 && pwd > {orq.project}/where; echo $kept; cat")
    keys.press("Enter")
    answer = screen.locator("> div").filter(has_text=re.compile(r"^42\s*$"))
    expect(answer).to_be_visible()  # the echo of the folder's name may hold a 42 too
    assert orq.read("where").strip() == folder != str(orq.project)
    canvas.button("Zoom out").click()

    def selects_the_word_clicked():  # again if the zoom was still moving it
        word = answer.bounding_box()
        canvas.page.mouse.dblclick(word["x"] + 5, word["y"] + word["height"] / 2)
        canvas.page.wait_for_timeout(600)  # or the next double click would count as a triple
        selected = canvas.page.locator(".xterm-selection div").first
        return selected.count() and abs(selected.bounding_box()["y"] - word["y"]) < 2

    until(selects_the_word_clicked)
    keys.press("Control+c")
    expect(screen).to_contain_text(re.compile(r"\^C.*[$#]"))  # until it ends, cat takes the keys
    keys.type("printf '\\033[c'; head -n 1 >/dev/null; echo asked-$kept\n")  # as vim asks
    expect(screen).to_contain_text("^[[?")
    keys.press("Enter")
    expect(screen).to_contain_text("asked-42")
    canvas.open().button("Shell in the folder of Bruno").click()
    expect(screen).to_contain_text("asked-42")
    keys.type("seq 50000 && echo is-$kept\n")
    expect(screen).to_contain_text("is-42")
    second = canvas.another_tab()
    second.button("Shell in the folder of Bruno").click()
    expect(canvas.page.get_by_role("alert")).to_contain_text("Another tab took the shell")
    keys.type("rm -r x/y\n")
    expect(canvas.page.get_by_label("Message Bruno")).to_have_value("")
    expect(canvas.bar).to_have_value("")
    expect(second.page.locator(".shell .xterm-rows")).to_contain_text("is-42")
    second.page.keyboard.type(f"while kill -0 {canvas.process.pid}; do sleep 1; done & exit\n")
    expect(second.page.get_by_label("Message Bruno")).to_be_visible()


def test_old_idle_agents_have_no_panel_until_they_are_picked(orq, model, visit):
    model.on("", "Hi.")
    for number in range(11):
        orq.send("hello", f"Agent-{number}", new=True)
    canvas = visit(orq)
    expect(canvas.agents).to_have_count(10)
    canvas.button("Agents 10").click()
    canvas.page.locator('.menu h3:text("Older") + .item').click()
    expect(canvas.conversation("Agent-0")).to_contain_text("Hi.")


def test_text_from_models_and_files_stays_text(orq, model, visit):
    markup, controls = "<b id=x>hi</b>", "a\x1b[2Jb\x1b]0;t\x07\r\x9bc"
    orq.write("a.txt", markup + controls)
    model.on(markup, [markup + controls, call("delegar", encargo=f"{markup}?")], agent="Ana")
    model.on(f"{markup}?", call("leer", ruta="a.txt"), markup + controls)
    model.on(markup, call("ejecutar", comando=f"touch '{markup}\x1b[2K\u202e'"), agent="Bruno")
    canvas = visit(orq)
    orq.submit(markup, "Ana")
    expect(canvas.conversation("Ana")).to_contain_text(markup + r"a\x1b[2Jb\x1b]0;t\x07\r\x9bc")
    expect(canvas.subagents.locator(".answer")).to_contain_text(markup + r"a\x1b[2J")
    orq.submit(markup, "Bruno")
    expect(canvas.cards.locator("pre")).to_contain_text(markup + r"\x1b[2K\u202e")
    canvas.button("Agents 2").click()
    expect(canvas.page.locator(".menu.right")).to_contain_text(markup)
    expect(canvas.page.locator("#x")).to_have_count(0)


def test_it_works_by_keyboard_alone_and_every_control_has_a_name(orq, model, visit):
    team(orq, model, "Bruno")
    model.on("by keys", "Got it.")
    canvas = visit(orq)
    keys, bruno = canvas.page.keyboard, canvas.panel("Bruno")
    before = bruno.bounding_box()
    for key in ("n", "n", "ArrowDown", "Shift+ArrowRight", "Enter"):
        keys.press(key)
    after = bruno.bounding_box()
    assert after["y"] > before["y"] and after["width"] > before["width"]
    keys.type("by keys\n")
    expect(canvas.conversation("Bruno")).to_contain_text("Got it.")
    keys.press("Escape")
    keys.press("/")
    expect(canvas.bar).to_be_focused()
    keys.press("Escape")
    shown = canvas.page.locator("body").aria_snapshot()
    keys.press("?")
    shown += canvas.page.get_by_role("dialog").aria_snapshot()
    controls = re.findall(r"- '?(?:button|textbox|combobox|switch|link)\b(.{0,2})", shown)
    assert len(controls) > 20 and set(controls) == {' "'}


def test_the_page_says_when_the_daemon_is_away_and_catches_up(own_orq, model, visit):
    orq = own_orq
    model.on("long job", answer := held("Finished after all."))
    orq.submit("long job", "Ana")
    canvas = visit(orq)
    banner = canvas.page.locator("#banner")
    expect(canvas.conversation("Ana")).to_contain_text("long job")
    banner.evaluate("""(banner) => {
        const said = (window.banners = []);  // the canvas starts a daemon, so this one is brief
        new MutationObserver(() => said.push(banner.innerText)).observe(banner, {childList: true});
    }""")
    orq.kill()
    expect(canvas.page.get_by_text("The daemon restarted")).to_be_visible()
    assert "Reconnecting" in "".join(canvas.page.evaluate("banners"))
    orq.daemon.command("stop")
    expect(banner).to_contain_text("The daemon was stopped")
    box = canvas.page.get_by_label("Message Ana")
    box.fill("do not lose this")
    box.press("Enter")
    expect(canvas.page.get_by_role("alert")).to_contain_text("orq daemon")
    expect(box).to_have_value("do not lose this")
    assert orq.daemon.gone()
    answer.release()
    orq.start()
    expect(canvas.conversation("Ana")).to_contain_text("done")
    expect(banner).to_be_hidden()
    assert canvas.rows("Ana").count("Finished after all.") == 1


def test_three_subagents_get_activity_panels_by_their_parent_until_a_later_request(
    orq, model, visit
):
    orq.write("a.py", "one")
    orq.write("b.py", "two")
    canvas = visit(orq)
    model.on("survey", [call("delegar", encargo=f"look {n}") for n in range(5)], "Surveyed.")
    model.on("look", call("leer", ruta="a.py"), answer := held("It is in b.py."))
    sent = orq.submit("survey", "Ana")
    answer.reached(5)
    first = canvas.subagents.first
    expect(first).to_contain_text(re.compile("working.*look 0.*read a.py"))
    answer.release()
    orq.wait(sent)
    assert model.asked("survey")[-1].results == ["It is in b.py."] * 5
    expect(canvas.subagents).to_contain_text(["It is in b.py."] * 3)
    expect(first).to_contain_text("never opened: b.py")
    expect(canvas.subagents).to_have_count(3)
    expect(canvas.subagents.locator(".xterm, textarea")).to_have_count(0)
    parent = canvas.panel("Ana").bounding_box()
    assert all(gap(panel.bounding_box(), parent) < 50 for panel in canvas.subagents.all())
    assert not canvas.overlaps()

    model.on("again", call("delegar", encargo="one more"), "Again.")
    model.on("one more", "Nothing new.")
    orq.send("again", "Ana")
    expect(canvas.subagents.locator(".task")).to_have_text(["look 1", "look 2", "one more"])
    first.get_by_role("button", name="Close").click()
    expect(canvas.subagents).to_have_count(2)
    expect(canvas.open().subagents.locator(".task")).to_have_text(["look 2", "one more"])


def test_neighbours_make_way_for_the_subagent_of_a_surrounded_agent(orq, model, visit):
    team(orq, model, *(f"Colleague-{letter * 3}" for letter in "abcdefghijk"))
    canvas = visit(orq)
    expect(canvas.agents).to_have_count(12)
    places = "panels => panels.map(panel => panel.style.translate)"
    before = canvas.agents.evaluate_all(places)
    model.on("ask", call("delegar", encargo="find"), "Asked.")
    model.on("find", "Found.")
    orq.send("ask", "Colleague-eee")
    expect(canvas.subagents).to_contain_text("Found.")
    assert canvas.agents.evaluate_all(places) != before
    assert gap(canvas.subagents.bounding_box(), canvas.panel("Colleague-eee").bounding_box()) < 50
    assert not canvas.overlaps()
    canvas.subagents.get_by_role("button", name="Close").click()
    until(lambda: canvas.agents.evaluate_all(places) == before)


def test_one_switch_in_settings_and_on_the_bar_hides_subagents_which_work_the_same(
    orq, model, visit
):
    model.on("survey", call("delegar", encargo="look"), "Surveyed.")
    model.on("look", answer := held("Found."))
    sent = orq.submit("survey", "Ana")
    answer.reached()
    canvas = visit(orq, locale="es-MX")
    page, name = canvas.page, "Mostrar subagentes en el canvas"
    expect(canvas.subagents).to_contain_text("look")
    canvas.button(name).click()
    expect(canvas.button(name)).to_have_attribute("aria-pressed", "false")
    expect(canvas.subagents).to_have_count(0)
    canvas.button("Ajustes").click()
    section = page.get_by_role("dialog", name="Ajustes").get_by_role("region", name="Agentes")
    expect(section.get_by_role("switch", name=name)).not_to_be_checked()
    section.get_by_role("switch", name=name).click()
    expect(canvas.subagents).to_contain_text("look")
    section.get_by_label("Conversación entre proyectos").select_option("10")
    page.get_by_label("Tema", exact=True).select_option("dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    until(lambda: orq.post("/settings/read")["lines.balance"]["value"] == 10)
    page.get_by_label("Tema", exact=True).select_option("system")
    expect(page.locator("html")).to_have_attribute("data-theme", "light")

    orq.post("/settings/write", {"canvas.subagents": False})
    expect(canvas.subagents).to_have_count(0)
    answer.release()
    orq.wait(sent)
    orq.send("survey", "Ana")
    assert model.asked("survey")[-1].results == ["Found."]
    expect(canvas.conversation("Ana").get_by_text("Surveyed.")).to_have_count(2)
    expect(canvas.subagents).to_have_count(0)
