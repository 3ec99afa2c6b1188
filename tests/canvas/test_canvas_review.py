"""Review, the timeline, starting an agent and background commands, in Chromium."""

import io
from pathlib import Path

from harness import call, held, until
from PIL import Image
from playwright.sync_api import expect


def write(path, text):
    return call("escribir", ruta=path, contenido=text)


def agree(canvas, yes):
    canvas.page.locator(".confirm").get_by_role("button", name=yes, exact=True).click()


def test_a_request_is_reviewed_commented_on_undone_and_landed(orq, model, visit):
    orq.write("README", "hello\n")
    orq.commit()
    model.on("first", write("old.txt", "old\n"), "Done.")
    model.on("second", [write("a.txt", "one\n<b>two</b>\n"), write("b.txt", "b\n")], "Done.")
    model.on("Why two?", "Because.")
    orq.send("first", "Ana", yes=True)
    orq.send("second", "Ana", yes=True, check="test -f a.txt")
    canvas = visit(orq)
    review = canvas.page.locator(".review")
    canvas.button("See changes").nth(1).click()
    expect(review.locator(".file summary b")).to_have_text(["a.txt", "b.txt"])
    expect(review.locator(".added")).to_have_text(["one", "<b>two</b>", "b"])
    expect(review.locator(".verdict")).to_have_text("check passedtest -f a.txt")

    canvas.button("Undo b.txt").click()
    agree(canvas, "Undo")
    expect(canvas.button("Bring back b.txt")).to_be_visible()
    assert not (orq.project / "b.txt").exists() and orq.read("a.txt")

    canvas.button("Land").click()
    agree(canvas, "Land")
    expect(review.locator(".news")).to_contain_text("Made the branch ana.check passed")
    assert orq.git("diff", "--name-only", "HEAD", "ana").split() == ["a.txt"]

    canvas.button("Comment on line 2").click()
    canvas.page.keyboard.type("Why two?\n")
    expect(canvas.conversation("Ana")).to_contain_text("a.txt:2 > <b>two</b> Why two?Because.")

    orq.wait(orq.agents()["Ana"])
    canvas.catch_up(orq)  # a request's end redraws the review, and the button under a click
    review.get_by_label("Request").select_option("0")
    expect(review.locator(".file")).to_have_count(3)
    canvas.button("Undo all").click()
    agree(canvas, "Undo")
    expect(canvas.button("Bring all back")).to_be_visible()
    assert not list(orq.project.glob("*.txt"))


def test_a_comment_begun_while_the_review_is_read_again_is_not_drawn_over(orq, model, visit):
    model.on("first", write("a.txt", "one\n"), "Done.")
    model.on("second", write("b.txt", "b\n"), "Done.")
    orq.send("first", "Ana", yes=True)
    canvas = visit(orq)
    page, files = canvas.page, canvas.page.locator(".review .file")
    canvas.button("Changes of Ana").click()
    expect(files).to_have_count(1)
    page.evaluate("""() => {
        const [post, gate] = [fetch, new Promise((open) => (window.release = open))];
        window.readings = [];
        window.fetch = (...request) => {
            readings.push(gate.then(() => post(...request)).then((answer) => answer.json()));
            const reading = readings.at(-1);
            return Promise.resolve({ ok: true, json: () => reading });
        };
    }""")
    orq.send("second", "Ana", yes=True)
    canvas.catch_up(orq)
    canvas.button("Comment on line 1").click()
    page.keyboard.type("Why")
    read = "release(), Promise.all(readings).then(all => new Promise(d => setTimeout(d, 0, all)))"
    assert page.evaluate(read)
    page.keyboard.type(" one?")
    expect(page.locator(".comment textarea")).to_have_value("Why one?")


def test_an_agent_starts_with_its_options_and_an_image_and_is_integrated(orq, model, visit):
    orq.write("README", "hello\n")
    orq.commit()
    model.on("draw", write("a.txt", "a\n"), "Done.")
    model.on("again", "Fine.")
    picture = io.BytesIO()
    Image.new("RGB", (40, 30), "red").save(picture, "PNG")
    canvas = visit(orq, env={"ORQ_YES": "true"})
    page = canvas.page
    canvas.button("Start an agent").click()
    for label, text in {"Task": "draw", "Name": "Nora", "Model": "claude-haiku-4-5"}.items():
        page.locator(".start").get_by_label(label).fill(text)
    page.get_by_label("Check").fill("test -f a.txt")
    page.get_by_label("In a worktree of its own").check()
    with page.expect_file_chooser() as chooser:
        canvas.button("Attach an image or a text file").click()
    chooser.value.set_files({"name": "x.png", "mimeType": "", "buffer": picture.getvalue()})
    canvas.button("Start").click()
    nora = canvas.conversation("Nora")
    expect(nora.locator(".ending")).to_contain_text("done")
    until(lambda: nora.get_by_alt_text("x.png").evaluate("image => image.naturalWidth") == 40)
    canvas.panel("Nora").locator("textarea").fill("again")
    canvas.panel("Nora").locator("textarea").press("Enter")
    expect(nora.locator(".ending")).to_have_count(2)
    terms = [each["terms"] for each in orq.events(orq.agents()["Nora"], "request_received")]
    assert [(t["model"]["name"], t["check"]) for t in terms] == [
        ("claude-haiku-4-5", "test -f a.txt")
    ] * 2

    assert not (orq.project / "a.txt").exists()
    canvas.button("Changes of Nora").click()
    canvas.button("Integrate").click()
    agree(canvas, "Integrate")
    expect(page.locator(".review .news")).to_contain_text("a.txt")
    assert orq.read("a.txt") == "a\n"


def test_attempts_stand_side_by_side(orq, model, visit):
    orq.write("README", "hello\n")
    orq.commit()
    model.on("solve", write("a.txt", "a\n"), "Done.")
    canvas = visit(orq, env={"ORQ_YES": "true"})
    canvas.button("Start an agent").click()
    form = {"Task": "solve", "Name": "Ana", "Check": "test -f a.txt", "Attempts": "2"}
    for label, text in form.items():
        canvas.page.get_by_label(label).fill(text)
    canvas.button("Start").click()
    canvas.button("Changes of Ana").click()
    attempts = canvas.page.locator(".attempts > *")
    expect(attempts.filter(has_text="integrated").locator(".added")).to_have_text(["a"])
    first, second = attempts.evaluate_all("all => all.map(e => e.getBoundingClientRect().toJSON())")
    assert first["y"] == second["y"] and first["x"] < second["x"]


def test_the_timeline_shows_a_subagent_while_it_works(orq, model, visit):
    model.on("work", call("delegar", encargo="look around"), "Done.")
    model.on("look around", call("buscar", patron="x"), "Nothing.")
    sent = orq.send("work", "Ana")
    position = [event["type"] for event in orq.events(sent)].index("tool_returned") + 1
    canvas = visit(orq)
    canvas.button("Timeline of Ana").click()
    timeline = canvas.page.locator(".timeline")
    expect(timeline.locator(".column")).to_have_count(1)
    timeline.get_by_role("slider").fill(str(position))
    expect(timeline.get_by_label("Subagent of Ana").locator(".call")).to_contain_text("search")


def test_the_timeline_shows_panels_and_changes_as_they_were_and_forks_there(orq, model, visit):
    orq.write("README", "hello\n")
    orq.commit()
    model.on("work", write("a.txt", "one\n"), write("a.txt", "two\n"), "Done.")
    sent = orq.send("work", "Ana", yes=True)
    position = [event["type"] for event in orq.events(sent)].index("tool_returned") + 1
    canvas = visit(orq)
    canvas.button("Timeline of Ana").click()
    timeline = canvas.page.locator(".timeline")
    expect(timeline.locator(".added")).to_have_text(["two"])
    expect(timeline).to_contain_text("Done.")
    timeline.get_by_role("slider").fill("1")
    expect(timeline).to_contain_text("No file was changed.")
    timeline.get_by_role("slider").fill(str(position))
    expect(timeline.locator(".added")).to_have_text(["one"])
    expect(timeline.locator(".column .chip")).to_have_text("working")
    expect(timeline.locator(".call")).to_have_count(1)
    canvas.button("Fork from here").click()
    expect(canvas.panel("Ana-2")).to_be_visible()
    assert Path(orq.agents()["Ana-2"]["folder"], "a.txt").read_text() == "one\n"
    assert orq.read("a.txt") == "two\n"


def test_a_command_shows_its_lines_as_it_runs_and_a_server_opens_its_port(orq, model, visit):
    orq.write("index.html", "served")
    server = call("ejecutar", comando="python3 -m http.server 0 -b 127.0.0.1", fondo=True)
    ticking = "until [ -f go ]; do echo tick $((n += 1)); sleep 0.2; done"
    model.on("serve", server, call("ejecutar", comando=ticking), end := held("Done."))
    canvas = visit(orq)
    orq.submit("serve", "Ana", yes=True)
    ana = canvas.panel("Ana")
    expect(ana.locator(".live")).to_contain_text("tick")
    orq.write("go", "")
    end.release()
    expect(ana.locator(".live")).to_have_count(0)
    with canvas.context.expect_page() as opened:
        ana.get_by_role("button", name="Open :").click()
    expect(opened.value.locator("body")).to_have_text("served")
    ana.locator(".jobs .command").click()
    output = canvas.page.locator(".sheet.output")
    expect(output).to_contain_text("GET / ")
    opened.value.goto(f"{opened.value.url}?later")
    expect(output).to_contain_text("GET /?later")
    canvas.page.keyboard.press("Escape")
    ana.get_by_role("button", name="Stop python3").click()
    expect(ana.locator(".jobs li")).to_have_count(0)
    assert not orq.get("/jobs")


def test_progress_is_shown_and_a_stopped_request_is_sent_again_as_it_was(orq, model, visit):
    model.on("work", held("Never."))
    notes = [{"name": "notes.txt", "data": "aGk="}]
    flags = {"check": "true", "deny": ["ejecutar(rm *)"], "max_turns": 7}
    orq.start()
    sent = orq.post("/requests", flags, text="work", agent="Ana", mode="plan", attachments=notes)
    canvas = visit(orq)
    canvas.give("status")
    expect(canvas.order).to_contain_text("working")
    canvas.give("stop")
    canvas.button("Send again").click()
    expect(canvas.conversation("Ana").get_by_role("link", name="notes.txt")).to_have_count(2)
    first, second = orq.events(sent, "request_received")
    assert first["attachments"] == second["attachments"]
    assert first["terms"] | {"sender": ""} == second["terms"] | {"sender": ""}


def test_an_order_to_undo_given_twice_does_not_bring_the_changes_back(orq, model, visit):
    model.on("work", write("a.txt", "a\n"), "Done.")
    orq.send("work", "Ana", yes=True)
    canvas = visit(orq)
    for news in ("Undid the changes of Ana: a.txt", "There is nothing to undo."):
        canvas.give("undo Ana's last change")
        canvas.button("Send now").click()
        expect(canvas.page.locator("#toasts")).to_contain_text(news)
        assert not (orq.project / "a.txt").exists()


def test_a_command_is_completed_and_sent_again_with_its_attempts(orq, model, visit):
    orq.write(".claude/commands/solve.md", "---\ndescription: <b>Solves</b>\n---\nSolve $ARGUMENTS")
    orq.write(".claude/commands/sort.md", "Sort it")
    orq.commit()
    model.on("olve", held("Never."))
    orq.start()
    sent = orq.post("/requests", {"check": "false"}, text="/solve it", agent="Ana", tries=2)
    canvas = visit(orq)
    expect(canvas.agents).to_have_count(3)
    canvas.give("stop")
    canvas.button("Send again").click()
    expect(canvas.conversation("Ana").locator(".asked")).to_have_count(2)
    first, second = (e for e in orq.events(sent, "request_received") if e["agent"] == "Ana")
    assert (first["tries"], first["attachments"]) == (second["tries"], second["attachments"])

    options = canvas.page.locator(".completion button")
    for field in (canvas.bar, canvas.panel("Ana").locator("textarea")):
        field.fill("/so")
        expect(options).to_have_text(["/solve<b>Solves</b>", "/sortSort it"])
        field.press("Tab")
        expect(field).to_have_value("/solve ")
        field.fill("/")
        expect(options).to_have_count(2)
        for key in ("ArrowDown", "ArrowDown", "Enter"):
            field.press(key)
        expect(field).to_have_value("/sort ")
        expect(options).to_have_count(0)


def test_an_agent_that_is_only_named_gets_its_task_in_the_form_and_its_losses_show(
    orq, model, visit
):
    orq.write(".gitignore", "node_modules\n")
    orq.commit()
    orq.write("node_modules/left/index.js", "mine\n")
    model.on("tidy", call("ejecutar", comando="rm -r node_modules"), "Done.")
    canvas = visit(orq, env={"ORQ_YES": "true"})
    canvas.give("create an agent called Pedro")
    expect(canvas.button("Give it a task")).to_be_visible()
    canvas.page.evaluate("elapse()")
    expect(canvas.bar).to_be_focused()
    canvas.bar.press("Enter")
    expect(canvas.page.locator(".start").get_by_label("Name")).to_have_value("Pedro")
    canvas.page.keyboard.type("tidy\n")
    loss = "Undo cannot bring back what was in node_modules/"
    expect(canvas.conversation("Pedro").locator(".warning")).to_contain_text(loss)
    canvas.button("See changes").click()
    expect(canvas.page.locator(".review")).to_contain_text(loss)
