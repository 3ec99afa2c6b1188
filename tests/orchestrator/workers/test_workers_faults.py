"""One team, two workers in their own network namespaces, and one fault after another."""

import os

import pytest
from cluster import Cluster
from harness import IN_CI, call, held, until

SILENCE_SECONDS = 6
TEAM = ("Bruno", "Carla")


@pytest.fixture
def cluster(tmp_path):
    if os.getuid():
        (pytest.fail if IN_CI else pytest.skip)("needs root, to make network namespaces")
    with Cluster(tmp_path / "cluster", apart=True) as made:
        made.add(2)
        yield made


def test_a_team_finishes_with_one_wake_whatever_breaks(cluster, own_orq, model):
    orq, shared = own_orq, cluster.shared

    def step(name, number, file=""):
        """Says that it started, waits to be let go, then writes a file."""
        wait = f"until [ -e {shared}/go-{number} ]; do sleep 0.1; done"
        write = f"echo {name}-{number} | tee {file or f'{name}-{number}'}"
        return call("ejecutar", comando=f"echo {name}-{number} >> {shared}/ran; {wait}; {write}")

    def ran():
        return (shared / "ran").read_text().split() if (shared / "ran").exists() else []

    def both_run(number):
        until(lambda: all(f"{name}-{number}" in ran() for name in TEAM))

    def go(number):
        (shared / f"go-{number}").touch()

    def machine_of(name):
        places = [e["worker"] for e in orq.events(sent, "worker_awaited", name) if "worker" in e]
        return next(machine for machine in cluster.machines if machine.name == places[-1])

    def shows(name, why):
        until(lambda: why in orq.agents()[name]["detail"])
        assert orq.agents()[name]["state"] == "waiting"

    last = held(call("ejecutar", comando="cat notes verdict"))
    model.on(
        "go",
        call("abrir", colegas=[{"nombre": n, "tarea": f"be {n}", "remoto": True} for n in TEAM]),
        "waiting",
        [call("integrar", agente=name) for name in TEAM],
        "all done",
    )
    model.on(
        "be Bruno",
        call("escribir", ruta="notes", contenido="recorded\n"),
        *(step("Bruno", number) for number in (1, 2, 3)),
        call("leer", ruta="notes"),  # once it is answered, silence is no longer Temporal's fault
        step("Bruno", "late", file="verdict"),
        call("escribir", ruta="verdict", contenido="newer\n"),
        last,
        "Bruno is done",
    )
    model.on("be Carla", *(step("Carla", number) for number in (1, 2, 3)), "Carla is done")
    settings = cluster.settings | {"workers__silence_seconds": SILENCE_SECONDS}
    sent = orq.submit("go", "Ana", yes=True, **settings)

    both_run(1)
    killed = machine_of("Bruno")
    killed.kill()
    listed = orq.json("workers", env=cluster.variables)
    assert [worker["state"] for worker in listed] == ["ready", "silent"]
    shows("Bruno", "no worker is free")
    killed.start()
    until(lambda: "Bruno-2" in ran())
    go(1)

    both_run(2)
    orq.kill()
    go(2)
    orq.start()

    both_run(3)
    cluster.kill_temporal()
    shows("Carla", "cannot be reached")
    go(3)
    cluster.start_temporal()

    # The git remote is a folder, so this worker can still push while it is cut off.
    until(lambda: "Bruno-late" in ran())
    cut = machine_of("Bruno")
    cut.link("down")
    last.reached()
    go("late")
    until(lambda: "+Bruno-late" in cluster.git("log", "-p", "--all", "--", "verdict"))
    cut.link("up")
    until(lambda: "left" in cut.log.read_text())
    last.release()

    assert orq.wait(sent)["text"] == "all done"
    assert len(orq.events(sent, "parent_woken")) == 1
    steps = [f"{name}-{number}" for name in TEAM for number in (1, 2, 3)]
    assert sorted(ran()) == sorted([*steps, "Bruno-late"])
    seen = {name: [r.results[0] for r in model.asked(f"be {name}") if r.results] for name in TEAM}
    assert seen["Carla"] == [f"Carla-{number}\n[exit 0]" for number in (1, 2, 3)]
    _, first, second, third, _, late, _, files = seen["Bruno"]
    assert "outcome unknown" in first and "outcome unknown" in late
    assert (second, third) == ("Bruno-2\n[exit 0]", "Bruno-3\n[exit 0]")
    assert files == "recorded\nnewer\n[exit 0]"
    assert machine_of("Bruno") is not cut
    assert orq.read("verdict") == "newer\n"
    integrated = {path.name for path in orq.project.iterdir()} - {".git"}
    assert integrated == {*steps, "notes", "verdict"} - {"Bruno-1"}
    assert any("another worker" in note["text"] for note in orq.events(sent, "note_added", "Bruno"))
