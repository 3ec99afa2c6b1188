"""Commands that stay, through a real daemon."""

import socket
import threading
import time
from urllib.request import ProxyHandler, build_opener

import pytest
from harness import call, held, needs, until

from tools.files.secrets import MASK
from tools.jobs.launcher.network import BRIDGE_PORT

# It talks until it listens, since a start that stays quiet for a moment counts as over.
STARTING = "until grep -q ':0BB8 ' /proc/net/tcp; do echo starting; sleep 0.1; done"
SERVER = f"{STARTING} & exec python3 -u -m http.server 3000 --bind 127.0.0.1"
WAITS = """echo up; python3 -c 'import os, socket, time
s = socket.create_server(("", 3000))
while not os.path.exists("go"): time.sleep(0.02)'; echo over; exit 3"""


def last_result(request):
    return request.results[-1]


def run(line, **arguments):
    return call("ejecutar", comando=line, **arguments)


def fetch(url):
    with build_opener(ProxyHandler({})).open(url) as response:
        return response.read().decode()


def start(orq, model, line=SERVER, agent="Ana", **settings):
    needs("bwrap", "curl")
    model.on("start", run(line, fondo=True), last_result)
    return orq.send("start", agent, yes=True, **settings)


def endings(orq):
    return [job["ending"] for job in orq.get("/jobs", all=1)]


def test_a_server_outlives_its_request_and_the_daemon_and_can_be_opened(mortal, model):
    orq = mortal
    orq.write("page", "first")
    text = start(orq, model)["text"]
    assert "Serving HTTP" in text and "[background command 1 is running, on port 3000]" in text
    url = orq.run("forward", "Ana", 3000).stdout.strip()
    orq.kill()
    assert fetch(f"{url}/page") == "first"
    test = run("echo second > page; curl -s localhost:3000/page")
    model.on("test", test, run("job read 1"), last_result)
    check = "curl -sf localhost:3000/page | grep -x second"
    sent = orq.send("test", "Ana", yes=True, check=check, allow=["red"])
    assert sent["status"] == "done" and sent["text"].count("GET /page") == 2
    assert "Serving HTTP" not in sent["text"]
    assert "3000" in orq.run("jobs").stdout and "Serving" in orq.run("jobs", "Ana", 1).stdout
    assert "It has: 3000" in orq.run("forward", "Ana", 3001, status=1).stderr
    follower = orq.spawn("jobs", "Ana", "--follow")
    follower.stdout.readline()  # now it follows
    orq.run("jobs", "Ana", "--stop")
    assert "stopped by the user" in follower.communicate(timeout=60)[1]
    assert orq.get("/jobs") == []


def test_two_agents_have_a_port_3000_each(orq, model):
    for name in ("Ana", "Bruno"):
        orq.write(f"{name}/who", name)
        model.on(
            name,
            run(f"cd {name}; {SERVER}", fondo=True),
            run("curl -s localhost:3000/who"),
            last_result,
        )
        assert orq.send(name, name, yes=True)["text"] == f"{name}\n[exit 0]"
    for name in ("Ana", "Bruno"):
        assert fetch(orq.json("forward", name, 3000)["url"] + "/who") == name
        orq.act("cancel", name)
    assert endings(orq) == ["was ended by a cancel"] * 2


def test_the_agent_hears_of_the_end_unless_it_waited_for_it(orq, model):
    sent = start(orq, model, WAITS)
    orq.write("go", "")
    [note] = until(lambda: orq.events(sent, "note_added"))
    assert note["text"].startswith("Your background command 1 ended with exit 3")
    (orq.project / "go").unlink()
    again = [
        run(WAITS, fondo=True),
        run("job wait 2", segundos=0.1),
        run("(sleep 1; touch go)", fondo=True),
    ]
    model.on("again", *again, run("job wait 2"), last_result)
    text = orq.send("again", "Ana", yes=True)["text"]
    assert text == "over\n[background command 2 ended with exit 3]"
    assert "command 1 ended" in model.asked("again")[0].text


@pytest.mark.parametrize("verb", ["cancel", "dismiss", "clear"])
def test_it_ends_with_a_cancel_a_dismissal_or_a_clear(orq, model, verb):
    start(orq, model)
    if verb == "cancel":
        model.on("think", slow := held("never"))
        orq.submit("think", "Ana", yes=True)
        slow.reached()
    assert endings(orq) == [None]
    orq.act(verb, "Ana")
    assert verb[:5] in until(lambda: endings(orq)[0])


@pytest.mark.parametrize("stricter", [{"deny": ["leer(docs/**)"], "hosts": ["a.test"]}, {}])
def test_a_request_with_stricter_rules_does_not_inherit_it(orq, model, stricter):
    start(orq, model, hosts=["a.test"])
    model.on("look", run("job read 1"), last_result)
    assert "is running" in orq.send("look", "Ana", hosts=["a.test", "b.test"])["text"]
    assert "stricter rules" in orq.send("look", "Ana", **stricter)["text"]
    assert orq.get("/jobs") == []


def test_a_stricter_request_cannot_read_what_an_ended_one_printed(orq, model):
    orq.write("docs/plan", "private words")
    assert "private words" in start(orq, model, "cat docs/plan")["text"]
    model.on("look", run("job read 1"), last_result)
    orq.send("look", "Ana", deny=["leer(docs/**)"])
    assert orq.get("/jobs/output", agent="Ana")["text"] == ""


def test_a_check_reaches_the_users_localhost_only_where_a_rule_allows_the_network(orq, model):
    needs("bwrap", "curl")

    def answer(server):
        for _ in range(3):
            with server.accept()[0] as client:
                client.recv(4096)
                client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")

    model.on("go", "done", forever=True)
    model.on("The check", "done", forever=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=(server,), daemon=True).start()
        check = f"curl -s localhost:{server.getsockname()[1]}"
        assert orq.send("go", "Ana", check=check, max_turns=2)["status"] != "done"
        assert orq.send("go", "Bruno", check=check, allow=["red"])["status"] == "done"
        start(orq, model, agent="Sol")
        proxied = f"{check} --noproxy ''"  # as another machine is reached
        both = f"{check} && {proxied} -f && curl -sf localhost:3000"
        assert orq.send("go", "Sol", check=both, allow=["red"], max_turns=2)["status"] == "done"
        model.on("after", run(f"{check} || {proxied} -x localhost:{BRIDGE_PORT}"), last_result)
        assert orq.send("after", "Sol", yes=True)["text"].endswith("[exit 7]")


def test_a_queued_command_shows_as_waiting_and_a_background_one_takes_no_slot(orq, model):
    start(orq, model, agent="Sol", max_commands=1)
    model.on("hold", run("touch held; until [ -e go ]; do sleep 0.02; done"), "done")
    model.on("next", run("touch next"), "done")
    orq.submit("hold", "Ana", yes=True, max_commands=1)
    until((orq.project / "held").exists)
    queued = orq.submit("next", "Bruno", yes=True, max_commands=1, timeout=4)
    until(lambda: orq.agents()["Bruno"]["state"] == "waiting")
    time.sleep(4)  # waiting counts against no time limit
    assert "max_commands" in orq.run("agents").stdout and not (orq.project / "next").exists()
    orq.write("go", "")
    assert orq.wait(queued)["status"] == "done" and (orq.project / "next").exists()


@pytest.fixture(autouse=True)
def no_server_stays(orq):
    yield
    if orq.daemon.pid:
        for job in orq.get("/jobs"):
            orq.api("POST", "/jobs/stop", {"folder": str(orq.project), "agent": job["agent"]})


def test_a_switch_to_plan_mode_ends_it(orq, model):
    start(orq, model)
    model.on("think", slow := held("never"))
    orq.submit("think", "Ana", yes=True)
    slow.reached()
    for mode in ("ask", "plan"):
        assert endings(orq) == [None]
        orq.api("POST", "/agents/mode", {"folder": str(orq.project), "agent": "Ana", "mode": mode})
    assert "stricter" in until(lambda: endings(orq)[0])


def test_a_new_secret_file_ends_it_unless_it_made_that_as_it_came_up(orq, model):
    start(orq, model, f"echo API_TOKEN=made-up-$$$RANDOM-e0f1 | dd of=a.env; {SERVER}")
    orq.write(".env.local", "PORT=1\n")
    model.on("look", run("job wait 1", segundos=0.6), last_result)
    assert "is running" in orq.send("look", "Ana")["text"]
    orq.write(".env", "API_TOKEN=made-up-4f9a2c71e0\n")
    assert "secret file" in until(lambda: endings(orq)[0])


def test_orq_jobs_masks_secrets_also_one_that_is_printed_in_two_halves(orq, model):
    orq.write(".env", "API_TOKEN=made-up-4f9a2c71e0\n")
    orq.env["MY_TOKEN"] = "made-up-77c1d0a9b3"
    halves = "head -c 20 .env; until [ -e go ]; do sleep 0.02; done; tail -c +21 .env"
    line = f"({SERVER}) >/dev/null & echo $MY_TOKEN; {halves}"
    start(orq, model, line, pass_files=[".env"], pass_env=["MY_TOKEN"])
    follower = orq.spawn("jobs", "Ana", "--follow")
    assert follower.stdout.readline() == f"{MASK}\n"
    orq.write("go", "")
    assert follower.communicate(timeout=60)[0] == f"API_TOKEN={MASK}\n"


def test_a_new_daemon_masks_what_was_secret_when_a_command_started(mortal, model):
    orq, key = mortal, "made-up-77c1d0a9b3"
    orq.write(".env", "API_TOKEN=made-up-4f9a2c71e0\n")
    orq.env["MY_TOKEN"] = key
    start(orq, model, "echo $MY_TOKEN; cat .env", pass_files=[".env"], pass_env=["MY_TOKEN"])
    orq.kill()
    del orq.env["MY_TOKEN"]
    orq.write(".env", "")
    assert orq.run("jobs", "Ana", "1").stdout == f"{MASK}\nAPI_TOKEN={MASK}\n"
    assert not any(key in file.read_text() for file in orq.home.folder.glob("background/*/about"))
