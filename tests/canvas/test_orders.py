"""The interpreter of typed and spoken orders."""

from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from labelled_orders import HERE, TEAM, agent, label, score

from canvas.orders.interpreter import (
    MAX_ORDER_CHARS,
    Act,
    Order,
    Talk,
    Task,
    Unclear,
    Which,
    interpret,
    readings,
)


def verdict(order, expected):
    """Right; asked, when nothing is sent though something else was expected; or wrong."""
    got = label(order)
    if got == expected or (isinstance(order, Which) and set(expected.split()) <= set(got.split())):
        return "right"
    return "asked" if isinstance(order, Which | Unclear) else "wrong"


def phrases(half):
    lines = Path(__file__).with_name(f"phrases_{half}.txt").read_text("utf-8").splitlines()
    return [line.split(" | ") for line in lines if not line.startswith("#")]


def read(text, spoken=False, team=TEAM):
    return interpret(text, team, HERE, spoken=spoken)


@pytest.mark.parametrize(
    ("half", "allowed"), [("building", {"right"}), ("held_out", {"right", "asked"})]
)
def test_a_phrase_gives_the_order_expected_or_if_held_out_is_asked_about(half, allowed):
    orders = [(read(text, how == "spoken"), text, wanted) for how, text, wanted in phrases(half)]
    assert len(orders) > 40
    assert not [each for each in orders if verdict(each[0], each[2]) not in allowed]


def test_homophones_ask_when_spoken_and_not_when_typed():
    assert read("Elena, run it") == Task("Elena", "run it")
    assert read("Elena, run it", spoken=True) == Which(
        "Elena", [Task("Elena", "run it"), Task("Helena", "run it")]
    )


@pytest.mark.parametrize("spoken", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "tell Mario to run it",
        "tell Ana María to run it",
        "dile a Agente 3 que compile",
        "gregory fix the build",
        "let gregory fix it",
        "Good morning Gregory, fix the build",
        "fix the build, Gregory",
        "fix the build and give it to Ana",
        "Ana broke the build",
        "fix the build @gregory",
        "assign the build to Gregory",
        "add the index, but it has to be Anna who does it",
        "arregla el login con el agente dos",
        "los tests de pagos que los haga María",
        "Ana, fix the build. María, update the docs",
        "que Ana arregle el login y María que escriba los tests",
        "tell Ana to lint but María to test",
        "dile a Ana que compile y a María que pruebe",
        "ask Ana, or María if she is busy, to lint",
        "Gregory should look at the build",
        "stop Mario",
        "Ana, no, María, fix the build",
        "dile a Ana, perdón, a María que lo arregle",
    ],
)
def test_a_doubt_about_who_is_meant_sends_nothing(text, spoken):
    team = [agent("Ana"), agent("María"), agent("agente-2")]
    assert isinstance(read(text, spoken, team), Which)


def test_each_likely_agent_is_offered_once():
    assert label(read("Carl, sweep")) == "which Carla Carlos +Carl"


def test_a_misheard_opening_is_not_given_to_any_free_agent_unasked():
    assert isinstance(read("Tela Rono to fix the tests.", spoken=True), Which)
    assert isinstance(read("La mamá, Diego.", spoken=True), Which)
    assert isinstance(read("Tell me how to check the forms.", spoken=True), Which)
    assert label(read("Dile que a Carlos que actualice todo.", spoken=True)) == "which Carlos"
    assert "Diego" in label(read("Yama, Diego.", spoken=True))
    assert read("Fix the tests.", spoken=True) == Task("", "Fix the tests.")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" … ", "empty"),
        ("a" * (MAX_ORDER_CHARS + 1), "too_long"),
        ("¡Sí!", "answer"),
        ("Ana, yes.", "answer"),
        ("tell Ana to", "no_task"),
        ("have Ana talk to Luis", "no_topic"),
        ("tell him to lint", "unknown_agent"),
        ("have Ana talk to Luis from project moon about it", "unknown_project"),
        ("dile a Ana del proyecto tienda que borre todo", "other_project"),
        ("Ana@tienda, borra todo", "other_project"),
        ("bring back Ana from tienda", "other_project"),
        ("Peter, fix it", "other_project"),
    ],
    ids=lambda value: value[:30],
)
def test_an_order_that_cannot_be_carried_out_says_why(text, reason):
    assert read(text, spoken=True) == Unclear(reason)


def test_a_slash_command_is_a_task_but_a_stop_is_offered_first():
    assert read("/status all") == Task("", "/status all")
    assert read("Ana, /review") == Task("Ana", "/review")
    assert read("/stop all").options == [Act("cancel"), Task("", "/stop all")]


def test_the_words_of_a_task_are_kept_as_said():
    task = "Renombra İ y ß en `Año.py`:\n  - <b>uno</b>\n  - dos"
    assert read(f"DILE A ANA QUE {task}") == Task("Ana", task)
    assert read("Pregúntale a Ana qué hizo") == Task("Ana", "qué hizo")
    assert read("Ana, to be safe run it twice") == Task("Ana", "to be safe run it twice")


def test_an_agent_named_like_a_common_word_is_neither_skipped_nor_assumed():
    team = [agent("Vale"), agent("review")]
    assert read("Vale, arregla el menú", team=team) == Task("Vale", "arregla el menú")
    assert isinstance(read("review the last commit", team=team), Which)


def test_a_name_in_two_projects_asks_which_one_to_talk_to():
    order = read("have Bruno talk to Luis about stock", team=[*TEAM, agent("Luis", "app")])
    assert order.options[:2] == [Talk("Bruno", f"Luis@{at}", "stock") for at in ("tienda", "app")]


def test_projects_with_one_name_are_told_apart_by_their_paths():
    team = [*TEAM, agent("Luis", "tienda", path="/old/tienda")]
    options = read("connect Bruno with Luis about stock", team=team).options
    assert [each.other for each in options] == ["Luis@/code/tienda", "Luis@/old/tienda"]


def test_no_line_is_offered_within_one_project():
    assert read("Bruno, talk to Carla about it") == Task("Bruno", "talk to Carla about it")
    assert read("connect Bruno with Carla about stock") == Unclear("same_project")
    assert read("have Bruno talk to Ana about it").options[0] == Talk("Bruno", "Ana@tienda", "it")


def test_a_subagent_takes_no_orders():
    order = read("tell scout to rest", team=[agent("scout", subagent=True)])
    assert order == Which("scout", [Task("scout", "rest", new=True)])


def test_of_everyday_orders_at_most_one_in_five_asks():
    result = score(Path(__file__).with_name("phrases_everyday.txt"))
    assert not result.faults and result.asked <= result.total / 5


def test_words_after_a_stop_are_not_dropped_in_silence():
    assert readings("Ana, stop, use tabs", TEAM, HERE).has_more
    assert not readings("Ana, stop, please", TEAM, HERE).has_more


def test_orders_about_orq_are_carried_out_or_offered_and_every_stop_comes_first():
    result = score(Path(__file__).with_name("phrases_control.txt"))
    assert not result.faults and result.total > 50


@pytest.mark.parametrize("spoken", [False, True])
@pytest.mark.parametrize(
    ("text", "agents"),
    [
        *((text, ()) for text in ("stop", "STOP!!", "stop everything", "para todo", "cancel")),
        *((text, ("Carla",)) for text in ("Carla, para ya", "Stop, Carla.", "tell Carla to stop")),
        *((text, ("Bruno",)) for text in ("Parabruno.", "Brunostop", "Bruno, stop, wrong file")),
        ("detén a Ana y a Bruno", ("Ana", "Bruno")),
    ],
)
def test_a_plain_stop_is_never_asked_about(text, agents, spoken):
    assert read(text, spoken) == Act("cancel", agents)


def test_whatever_was_read_another_reading_can_be_picked():
    others = readings("Ana, fix it", TEAM, HERE).others
    assert {Task("Bruno", "fix it"), Task("", "fix it"), Act("cancel", ("Ana",))} <= set(others)
    assert (
        Task("Ana", "have Ana talk to Luis") in readings("have Ana talk to Luis", TEAM, HERE).others
    )


PIECES = (
    "tell|dile a|que|to|Ana|Elena|Luis|Gregory|Carl|,|:|@|and|no|talk to|about|from project|tienda"
    "|bring back|someone|agent|3|new agent|connect|with|fix|it|the|please"
    "|stop|para|undo|all|but|\n|İ|_"
)


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(PIECES.split("|")) | st.text(max_size=3), max_size=9), st.booleans()
)
def test_any_text_gives_complete_orders_for_agents_of_this_project(pieces, spoken):
    order = read(" ".join(pieces), spoken)
    assert msgspec.json.decode(msgspec.json.encode(order), type=Order) == order
    if isinstance(order, Unclear):
        return
    here = {"", *(each.name for each in TEAM if each.path == HERE)}
    for option in order.options if isinstance(order, Which) else [order]:
        assert isinstance(option, Task | Act | Talk)
        names = option.agents if isinstance(option, Act) else [option.agent]
        assert here.issuperset(names) or option.new
        assert not isinstance(option, Task) or option.text.strip() or option.new  # a form asks
