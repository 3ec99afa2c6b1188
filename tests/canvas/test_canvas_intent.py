"""Nothing happens that the user did not mean. In Chromium, against a real daemon."""

import os
import random
from functools import partial

from harness import call, held, until
from playwright.sync_api import expect

ROUNDS = int(os.environ.get("ORQ_TEST_ROUNDS", "8"))
# The buttons that a user sees whole, with their card.
IN_SIGHT = """() => [...document.querySelectorAll(".card .primary")].flatMap((button) => {
    const {x, y, width, height} = button.getBoundingClientRect();
    const at = {x: x + width / 2, y: y + height / 2};
    const id = button.closest(".card").dataset.question;
    return button.contains(document.elementFromPoint(at.x, at.y)) ? [{id, ...at}] : [];
})"""
# The page's clock stands at `heldAt` while the hand moves, so a slow machine makes no slow hand.
TIME_THE_HAND = """() => {
    const [now, post] = [performance.now.bind(performance), fetch];
    performance.now = () => window.heldAt ?? now();
    window.answered = [];
    window.fetch = (url, options) => {
        if (url.includes("/api/answer")) answered.push(JSON.parse(options.body).id);
        return post(url, options);
    };
}"""
# Timers fire in order, so the page has looked at its cards before this one does.
SCROLL = "to => new Promise((done) => setTimeout(done, 150, (questions.scrollTop = to)))"


def busy_team(orq, model):
    colleagues = [{"nombre": name, "tarea": "toil"} for name in ("Bruno", "Carla")]
    model.on("lead", call("abrir", colegas=colleagues), "Waiting.", "Finished.")
    model.on("toil", toil := held("Toiled."))
    orq.submit("lead", "Ana")
    toil.reached(2)
    until(lambda: states(orq)["Ana"] == "waiting")
    return toil


def states(orq):
    return {name: agent["state"] for name, agent in orq.agents(all=1).items()}


def test_random_clicks_and_keys_in_two_tabs_answer_only_the_card_aimed_at(orq, model, visit):
    """The user picks a card, the cards change as the hand moves, and then the click lands."""
    chance = random.Random(20)
    model.on("ask", *[call("ejecutar", comando=f"touch f{n}") for n in range(ROUNDS + 2)], "Done.")
    for number in range(7):
        orq.send("ask", f"Asker-{number}", new=True)
    tabs = [visit(orq)]
    tabs.append(tabs[0].another_tab())
    for tab in tabs:
        expect(tab.cards).to_have_count(7)
        tab.page.evaluate(TIME_THE_HAND)

    def everyone_asks_anew(settled):
        asked = {question["id"] for question in orq.questions()}
        ids = "cards => cards.map((card) => card.dataset.question)"
        shown = all(set(tab.cards.evaluate_all(ids)) == asked for tab in tabs)
        return shown and len(asked - settled) == 7

    answered = slid_under = 0
    for number in range(ROUNDS):
        tab = chance.choice(tabs)
        page, by_keys = tab.page, chance.random() < 0.25
        page.evaluate(SCROLL, chance.choice([0, 9999]))
        expect(page.locator(".card [aria-disabled=true]")).to_have_count(0)
        aim = chance.choice(page.evaluate(IN_SIGHT))
        card = page.locator(f'[data-question="{aim["id"]}"]')
        page.mouse.move(aim["x"], aim["y"])
        if by_keys:
            card.locator(".primary").focus()
        page.evaluate("window.heldAt = performance.now()")
        if number % 3:
            gone = chance.choice([aim["id"], aim["id"], orq.questions()[0]["id"]])
            orq.run("answer", gone, "no")
            page.wait_for_function(
                "id => !document.querySelector(`[data-question='${id}']`)", arg=gone, polling=20
            )
            page.evaluate("ms => (heldAt += ms)", chance.uniform(0, 300))
            under = [each["id"] for each in page.evaluate(IN_SIGHT) if each["y"] == aim["y"]]
            slid_under += under not in ([], [aim["id"]])
        if by_keys:
            page.keyboard.type("q\n \n")
        else:
            page.mouse.click(aim["x"], aim["y"], click_count=chance.choice([1, 2]))
        answers = set(page.evaluate("((window.heldAt = undefined), answered.splice(0))"))
        assert answers <= {aim["id"]}
        answered += bool(answers)
        until(partial(everyone_asks_anew, answers))
    print(f"{ROUNDS} rounds: {answered} answered, {slid_under} with another card under the pointer")
    assert answered and slid_under


def test_an_agents_own_question_takes_an_option_or_any_text(orq, model, visit):
    asks = call("preguntar", pregunta="Which <db>?", opciones=["SQLite", "Postgres"])
    model.on("choose", asks, call("preguntar", pregunta="Its name?"), "Done.")
    canvas = visit(orq)
    sent = orq.submit("choose", "Ana")
    expect(canvas.cards).to_contain_text("Which <db>?")
    canvas.button("Postgres").click()
    expect(canvas.cards).to_contain_text("Its name?")
    canvas.page.get_by_label("Your answer").fill("shop")
    canvas.page.keyboard.press("Enter")
    expect(canvas.cards).to_have_count(0)
    orq.wait(sent)
    told = [result for request in model.asked("choose") for result in request.results]
    assert "Postgres" in told[0] and "shop" in told[1]


def test_stop_stops_everyone_at_once_with_their_queues_and_pending_orders(orq, model, visit):
    toil = busy_team(orq, model)
    for _ in range(2):
        orq.submit("toil", "Eva")
    canvas = visit(orq)
    canvas.give("Eva, toil some more")
    expect(canvas.button("Send now")).to_be_visible()
    canvas.give("para todo")
    until(lambda: set(states(orq).values()) == {"idle"})
    expect(canvas.order.locator(".countdown")).to_have_count(0)
    expect(canvas.page.locator("#toasts")).to_contain_text("Stopped Ana")
    toil.release()
    canvas.button("Send again").click()
    expect(canvas.conversation("Eva").get_by_text("Toiled.")).to_have_count(2)


def test_dismissing_a_team_says_so_first_and_is_undone_whole(orq, model, visit):
    busy_team(orq, model)
    canvas = visit(orq)
    before, dialog = states(orq), canvas.page.get_by_role("dialog")
    canvas.button("Dismiss Ana").click()
    expect(dialog).to_contain_text("Dismiss Ana, Bruno, and Carla?This stops the work of")
    canvas.page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    assert states(orq) == before
    canvas.button("Dismiss Ana").click()
    canvas.button("Dismiss").click()
    expect(canvas.agents).to_have_count(0)
    canvas.button("Undo").click()
    expect(canvas.agents).to_have_count(3)
    expect(canvas.conversation("Ana").locator(".asked")).to_have_text(["lead", "lead"])
    until(lambda: states(orq)["Ana"] != "working")  # her turn may give Carla work, and recall her
    orq.act("dismiss", "Carla")
    orq.act("dismiss", "Ana")
    canvas.catch_up(orq)
    canvas.button("Agents 0").click()
    canvas.button("Recall Ana").click()
    expect(canvas.agents.locator("h2")).to_have_text(["Ana", "Bruno"])


def test_keys_go_where_the_user_was_typing_or_nowhere_and_no_order_is_dropped(orq, model, visit):
    model.on("", lambda request: f"Did: {request.messages[-1].texts[-1]}")
    for name in ("Carla", "Carlos"):
        orq.send("hello", name, new=True)
    canvas = visit(orq)
    keys, cards = canvas.page.keyboard, canvas.order.locator(".order")
    canvas.give("carl take the login bug")
    expect(cards).to_contain_text("Which one")
    keys.type("Carla, mop and pin")
    keys.press("Shift+Enter")
    keys.type("  it\n")
    expect(cards).to_have_count(2)
    canvas.open()
    expect(cards).to_contain_text(["carl take the login bug", "mop and pin"])
    cards.last.get_by_role("button", name="Not that").click()
    cards.last.get_by_role("button", name="Carlos mop and pin").click()
    until(
        lambda: (
            (model.requests[-1].agent, model.requests[-1].messages[-1].texts[-1])
            == ("Carlos", "mop and pin\n  it")
        )
    )

    canvas.page.get_by_label("Message Carla").fill("half a thought")
    orq.act("dismiss", "Carla")
    expect(canvas.agents).to_have_count(1)
    before = len(model.requests)
    keys.type(" and/n\nmore\n")
    expect(canvas.page.get_by_role("alert")).to_contain_text("keys do nothing")
    orq.act("recall", "Carla")
    expect(canvas.page.get_by_label("Message Carla")).to_have_value("half a thought")
    expect(cards).to_have_count(1)
    assert len(model.requests) == before


def test_two_tabs_keep_each_others_moves_and_a_phone_shows_every_control(orq, model, visit):
    model.on("", "Hi.")
    for name in ("Ana", "Bruno"):
        orq.send("hello", name, new=True)
    first = visit(orq)
    first.drag(first.panel("Ana").locator("h2"), 0, 10)
    first.saved(orq, lambda layout: layout["by_hand"])
    second = first.another_tab()
    first.drag(first.panel("Ana").locator("h2"), 0, 30)
    first.saved(orq, lambda layout: layout["panels"]["Ana"]["y"] == 40)
    second.drag(second.panel("Bruno").locator("h2"), 0, 20)
    both = {"Ana": 40, "Bruno": 20}
    second.saved(orq, lambda layout: {n: at["y"] for n, at in layout["panels"].items()} == both)
    second.page.set_viewport_size({"width": 390, "height": 800})
    for name in ("Switch project", "Agents 2", "Settings", "Send"):
        expect(second.button(name)).to_be_in_viewport(ratio=1)


def test_stacking_colours_and_a_pending_order_outlast_a_visit_to_another_project(orq, model, visit):
    model.on("hi", "Hello.")
    other = orq.other()
    for user, name in [(orq, "Ana"), (orq, "Bruno"), (other, "Luis")]:
        user.send("hi", name)
    canvas = visit(orq)
    look = "panels => panels.map(p => [+p.style.zIndex, p.style.getPropertyValue('--hue')])"
    for name in ("Bruno", "Ana"):
        canvas.panel(name).locator("textarea").click()
    canvas.saved(orq, lambda layout: layout["stacking"] == ["Bruno", "Ana"])
    hues = [hue for _, hue in canvas.agents.evaluate_all(look)]
    canvas.give("Ana, fix the footer")
    expect(canvas.order).to_contain_text("fix the footer")
    canvas.page.goto(f"{canvas.url}&project={other.project}")
    expect(canvas.page.locator("#toasts")).to_contain_text("An unsent order waits")
    expect(canvas.order).to_be_empty()
    canvas.open()
    expect(canvas.order).to_contain_text("fix the footer")
    expect(canvas.agents).to_have_count(2)
    (ana_level, ana_hue), (bruno_level, bruno_hue) = canvas.agents.evaluate_all(look)
    assert ana_level > bruno_level and [ana_hue, bruno_hue] == hues and ana_hue != bruno_hue
    assert not model.asked("fix the footer")
