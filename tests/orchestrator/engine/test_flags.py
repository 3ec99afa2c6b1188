"""What the other tests ask of the API, typed at the installed command."""

from harness import call


def test_the_flags_of_send_bind_its_request(orq, model):
    writes = [call("escribir", ruta=f"{folder}/x", contenido="") for folder in ("src", "db")]
    model.on("go", writes, "done")
    flags = ["--allow", "change", "--deny", "editar(db/**)", "--model", "claude-haiku-4-5"]
    first = orq.json("send", "go", "--key", "nightly", *flags)
    assert {"session", "agent", "request", "status", "text", "usage"} <= first.keys()
    assert orq.json("send", "go", "--key", "nightly") == first
    assert [request.json["model"] for request in model.requests] == ["claude-haiku-4-5"] * 2
    assert [path.parent.name for path in orq.project.glob("*/x")] == ["src"]


def test_the_verbs_that_dismiss_recall_and_clear_an_agent(orq, model):
    model.on("", lambda request: str(len(request.json["messages"])))
    orq.send("one", "Ana")
    orq.run("dismiss", "Ana")
    [listed] = orq.json("agents", "--all")
    assert (listed["state"], listed["parent"], orq.agents()) == ("dismissed", None, {})
    orq.run("recall", "Ana")
    assert list(orq.agents()) == ["Ana"] and orq.send("two", "Ana")["text"] == "3"
    orq.run("clear", "Ana")
    assert orq.send("three", "Ana")["text"] == "1"
