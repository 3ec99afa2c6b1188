"""`orq mcp`, used through the official MCP client."""

from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from harness import BIN, ApiError, call, held, reply_of, until
from mcp import Client, StdioServerParameters


class User:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def tools(self):
        return [tool.name for tool in self.portal.call(self.client.list_tools).tools]

    def use(self, tool, error=False, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        while "This call is still running" in result.content[0].text:
            result = self.portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error == error, result.content
        return result.content[0].text

    def wait(self):
        """Calls `esperar` again and again, as it says to."""
        return until(lambda: "Still working" not in (text := self.use("esperar")) and text)


@contextmanager
def connected(orq, *words):
    server = StdioServerParameters(
        command=str(BIN / "orq"),
        args=["mcp", "--call-seconds", "0.2", *words],
        env=orq.env,
        cwd=orq.project,
    )
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as c:
        yield User(portal, c)


def colleague(name, task, **more):
    return {"nombre": name, "tarea": task, **more}


def test_the_client_is_an_agent_that_opens_colleagues_and_is_woken_once(orq, model):
    model.on("quick", "quick answer")
    model.on("slow", slow := held("slow answer"))
    model.on("write", call("escribir", ruta="a.txt", contenido="A"), "written")
    with connected(orq, "--max-turns", "2") as user:
        assert user.tools()[-2:] == ["conversar", "esperar"]
        assert orq.agents() == {}
        assert user.use("esperar") == "No colleague has a task."
        team = [colleague("Bruno", "slow"), colleague("Carla", "quick")]
        assert "Call esperar" in user.use("abrir", colegas=team)
        until(lambda: orq.agents()["Carla"]["status"])
        assert user.use("esperar") == "Still working: Bruno. Call esperar again."
        assert "quick answer" in user.use("mirar", agente="Carla")
        slow.release()
        wake = user.wait()
        assert wake.index("slow answer") < wake.index("quick answer")
        assert user.use("esperar").endswith(wake)  # in case the answer was lost
        ana = orq.agents()["Ana"]
        assert len(orq.events(ana, "parent_woken")) == 1

        user.use("decir", agente="Bruno", mensaje="write")
        question = until(orq.questions)[0]
        assert f"`orq answer {question['id']} yes`" in user.use("esperar")
        orq.answer("yes")
        assert "Files changed: a.txt" in user.wait()

        assert "colegas" in user.use("abrir", error=True, colegas="Diego")
        assert "does not exist" in user.use("ejecutar", error=True, comando="true")
        stranger = orq.send("quick")["agent"]
        assert "not a colleague" in user.use("decir", error=True, agente=stranger, mensaje="quick")
        with pytest.raises(ApiError, match="takes tasks only there"):
            orq.submit("quick", "Ana")
        with pytest.raises(ApiError, match="Another `orq mcp` is Ana"):
            orq.post("/programs/attach", agent="ana")
        with pytest.raises(ApiError, match="another agent"):
            orq.post("/programs/attach", agent="Bruno")
    assert orq.wait(ana)["status"] == "done"


def test_a_call_that_waits_on_the_user_runs_once_however_often_it_is_made(orq, model):
    orq.commit()
    model.on("write", call("escribir", ruta="a.txt", contenido="A"), "written")
    model.on("spend", reply_of("spent", usage={"output_tokens": 500_000}))
    with connected(orq, "Ana", "--allow", "escribir", "--max-tokens", "400000") as user:
        user.use("abrir", colegas=[colleague("Bruno", "write", aislado=True)])
        user.wait()
        assert "orq answer" in user.use("integrar", agente="Bruno")
        assert "same call again" in user.use("integrar", agente="Bruno")
        assert len(orq.questions()) == 1
        assert "Still working: your own calls" in user.use("esperar")
        orq.answer("yes")
        assert "Integrated" in user.use("integrar", agente="Bruno")
        assert orq.read("a.txt") == "A"
        ana = orq.agents()["Ana"]
        assert [e["name"] for e in orq.events(ana, "call_relayed")] == ["abrir", "integrar"]

        orq.act("cancel", "Ana")  # its next call begins another request
        user.use("decir", agente="Bruno", mensaje="spend")
        until(lambda: orq.agents()["Ana"]["status"] == "limit")
        refusal = user.use("decir", error=True, agente="Bruno", mensaje="spend")
        assert "--max-tokens" in refusal and "## Bruno: done" in refusal


def test_work_outlives_the_daemon_and_the_client(own_orq, model):
    orq = own_orq
    model.on("first", first := held("first answer"))
    model.on("second", second := held("second answer"))
    with connected(orq, "Ana") as user:
        user.use("abrir", colegas=[colleague("Bruno", "first")])
        first.reached()
        orq.kill()
        first.release()
        assert "first answer" in user.wait()
        user.use("decir", agente="Bruno", mensaje="second")
    second.release()
    until(lambda: orq.agents()["Ana"]["state"] == "idle")
    assert orq.agents()["Bruno"]["status"] == "done"
    with connected(orq, "Ana") as user:
        text = user.wait()
        assert "second answer" in text and "first answer" not in text
