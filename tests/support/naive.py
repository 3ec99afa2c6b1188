"""A second, naive reading of the log that shares no code with the folds. It only asserts."""

import json
from collections import Counter, defaultdict

from events.codec import encode

CLASS = {"leer": "read", "delegar": "read", "escribir": "change", "ejecutar": "run"}


class Naive:
    def __init__(self):
        self.parent, self.subagents, self.dismissed = {}, set(), set()
        self.requests = {}  # (session, number): its `request_received`, and what became of it
        self.serving = {}  # agent: its request
        self.calls = {}  # (agent, id): what has happened to it
        self.questions = {}
        self.granted, self.carried = Counter(), Counter()
        self.projects, self.saved = {}, defaultdict(set)  # project: the tools allowed for good
        self.turn_calls = {}  # agent: the calls of its last turn, in the order asked
        self.ends = defaultdict(dict)  # line: what each of its sessions was last told
        self.checks = {}  # colleague: the check that its parent gave it
        self.seen = Counter()

    def watch(self, session, events):
        for event in map(json.loads, map(encode, events)):
            self.seen[event["type"]] += 1
            handler = getattr(self, event["type"], None)
            if handler:
                handler(session, (session, event["agent"]), defaultdict(lambda: None, event))
        self.at_rest()

    def at_rest(self):
        for request in self.requests.values():
            tasks = request["round"]
            closed = tasks and all(task["result"] for task in tasks)
            if request["turn_ended"] and not request["stopped"] and not request["result"]:
                assert not closed, "a round closed and nobody was woken"
            if request["stopped"] or request["won"]:
                assert all(t["stopped"] or t["result"] for t in tasks), "a task outlives its round"
        for agent in self.dismissed:
            mine = [r for r in self.requests.values() if r["who"] == agent]
            assert all(r["stopped"] or r["result"] for r in mine), "a dismissed agent works on"

    def agent_opened(self, session, who, event):
        self.parent[who] = None
        self.projects[session] = event["project"]

    def free_agents(self, project):
        busy = {r["who"] for r in self.requests.values() if not r["result"]}
        return [
            who
            for who, parent in self.parent.items()
            if self.projects[who[0]] == project and not parent and who not in busy | self.dismissed
        ]

    def delegation_spawned(self, session, who, event):
        parent = (session, event["parent"])
        assert who not in self.parent and parent in self.parent, "not a forest"
        assert parent not in self.subagents, "a subagent has a child"
        self.parent[who] = parent
        self.checks[who] = event["profile"].get("check")
        if event["subagent"]:
            self.subagents.add(who)
            return
        origin = self.serving[parent]["origin"]
        origin["opened"] += 1
        assert origin["opened"] <= origin["terms"].get("max_colleagues", 50)
        assert len(self.ancestors(who)) <= origin["terms"].get("max_depth", 3)

    def ancestors(self, who):
        return [self.parent[who], *self.ancestors(self.parent[who])] if self.parent[who] else []

    def request_received(self, session, who, event):
        request = self.requests[session, event["request"]] = event
        request.update(who=who, round=[], origin=request, opened=0, tokens=0, dollars=0, turns=0)
        if event["sender"]:
            assert self.parent[who] == (session, event["sender"]), "a task from a stranger"
            brought_by = self.serving[self.parent[who]]
            assert not brought_by["stopped"]
            assert not brought_by["tries"] or brought_by["failed_first"], "the check already passes"
            request["origin"] = brought_by["origin"]
            if who not in self.subagents:
                brought_by["round"].append(request)
        if line := event["line"]:
            room = self.granted[pair(line)] - self.carried[pair(line)]
            assert room >= 2, "no balance for a message and its reply"
            self.carried[pair(line)] += 1
            asker = self.serving[line["asker"]["session"], line["asker"]["agent"]]
            assert not asker["stopped"], "a message from a request that has ended"
            payer, terms = asker["origin"], event["terms"]
            assert budget(event) <= budget(payer) - payer["dollars"], "a peer may overspend"
            assert set(terms.get("deny", ())) >= set(payer["terms"].get("deny", ()))
            assert not terms.get("check"), "a message runs the peer's check"

    def line_changed(self, session, who, event):
        line = event["line"]
        self.ends[pair(line)][session] = line
        if event["outside"] and session == line["asker"]["session"]:  # `orq talk`
            *_, talk = self.requests.values()
            self.granted[pair(line)] += talk["terms"].get("line_balance", 4)

    def lines_agree(self):
        for ends in self.ends.values():
            ours, *theirs = ends.values()
            assert theirs == [ours], "one end of a line was not told"

    def request_started(self, session, who, event):
        assert who not in self.serving, "two requests at once"
        waiting = [r for r in self.requests.values() if r["who"] == who and not r["result"]]
        assert waiting[0]["request"] == event["request"], "out of turn"
        self.serving[who] = waiting[0]

    def mode_changed(self, session, who, event):
        request = self.requests[session, event["request"]]
        assert request["origin"] is request and not request["line"], "not the user's own request"
        request["terms"] |= {mode: mode == event["mode"] for mode in ("plan", "edits", "yes")}

    def memory_compacted(self, session, who, event):
        self.serving[who]["summarised"] = True

    def note_added(self, session, who, event):
        if event["steer"]:
            waiting = (r for r in self.requests.values() if r["who"] == who and not r["result"])
            next(waiting)["steered"] = True
        if event["sender"]:
            assert self.parent[session, event["sender"]] == who, "a note from a stranger"

    def agent_dismissed(self, session, who, event):
        self.dismissed.add(who)
        if event["by"]:
            assert (session, event["by"]) in self.ancestors(who), "dismissed by a stranger"
            mine = [r for r in self.requests.values() if r["who"] == who and not r["result"]]
            assert all(r["sender"] for r in mine), "dismissed while serving the user"

    def agent_recalled(self, session, who, event):
        self.dismissed.remove(who)

    def model_turn(self, session, who, event):
        request = self.serving[who]
        origin = request["origin"]
        assert not request["tries"], "a turn beside the attempts"
        assert not request["turn_ended"], "a turn was spent on waiting"
        assert origin["tokens"] < origin["terms"].get("max_tokens", 1e9), "a turn past the limit"
        assert origin["dollars"] < budget(origin), "a turn past the budget"
        self.charge(who, event["usage"])
        uses = [block for block in event["content"] if block["type"] == "tool_use"]
        if event["summary"]:
            return
        assert not request["compacts"], "/compact became a task"
        request["turns"] += 1
        request["checked"] = False
        assert not request["asked_parent"], "a turn after a question for the parent"
        assert (request["idle_checks"] or 0) < 2, "a third end with no call and a failing check"
        limit = ("subagent_turns", 6) if who in self.subagents else ("max_turns", 200)
        assert request["turns"] <= origin["terms"].get(*limit), "a turn past the turn limit"
        if event["stop"] == "tool_use":
            asked = {(who, use["id"]): {"name": use["name"], **use["input"]} for use in uses}
            self.calls |= asked
            request["idle_checks"] = 0
            self.turn_calls[who] = list(asked.values())
        said = any(block["type"] == "text" for block in event["content"])
        ends = event["stop"] == "end_turn" and not uses and (said or request["round"])
        request["turn_ended"] = bool(ends)

    def model_failed(self, session, who, event):
        self.charge(who, event["usage"])

    def charge(self, who, usage):
        if usage:
            origin = self.serving[who]["origin"]
            origin["tokens"] += usage.get("input_tokens", 0)
            origin["dollars"] += usage.get("dollars", 0)

    def agent_told(self, session, who, event):
        request = self.serving[who]
        request["turn_ended"] = False
        if request.pop("steered", False):
            request.update(asked_parent=False, idle_checks=0)

    def parent_woken(self, session, who, event):
        request = self.serving[who]
        assert request["turn_ended"], "woken in the middle of a turn"
        assert not request["stopped"], "woken after its request ended"
        assert request["round"] and all(task["result"] for task in request["round"]), "woken early"
        assert event["requests"] == [task["request"] for task in request["round"]]
        request.update(round=[], turn_ended=False)

    def request_stopped(self, session, who, event):
        self.requests[session, event["request"]]["stopped"] = True

    def result_returned(self, session, who, event):
        request = self.requests[session, event["request"]]
        assert not request["result"], "two results"
        assert all(task["result"] for task in request["round"]), "over with tasks outstanding"
        if request["tries"]:
            assert not request["chosen"], "over while an attempt is being integrated"
            assert (event["status"] == "done") == bool(request["won"]), "the status hides the files"
        elif event["status"] == "done":
            assert not request["round"] and event["text"].strip() and not request["stopped"]
            assert bool(event["question"]) == bool(request["asked_parent"])
            check = self.checks[who] if request["sender"] else request["terms"].get("check")
            if request["compacts"]:
                assert request["summarised"], "/compact is done, with no summary"
            elif check and not event["question"] and not request["origin"]["terms"].get("plan"):
                assert request["checked"], "done, with no check passed since its last turn"
            if request["line"]:
                self.carried[pair(request["line"])] += 1
        request["result"] = event
        if self.serving.get(who) is request:
            del self.serving[who]
            assert all(c.get("returned") for (a, _), c in self.calls.items() if a == who)

    def attempt_checked(self, session, who, event):
        if event["attempt"]:
            self.requests[session, event["attempt"]]["merged"] = event
        else:
            self.serving[who]["failed_first"] = event["exit"] != 0

    def attempt_judged(self, session, who, event):
        request, attempt = self.serving[who], self.requests[session, event["attempt"]]
        if event["verdict"] == "chosen":
            assert not (request["chosen"] or request["won"] or request["stopped"]), "two winners"
            assert attempt["result"]["status"] == "done" and attempt["merged"]["exit"] == 0
            assert not attempt["merged"]["problem"]
            assert not request["terms"].get("plan"), "an attempt is integrated in plan mode"
            assert "tests/" not in attempt["merged"]["changes"][0]["path"], "it changed the tests"
            request["chosen"] = event["attempt"]

    def attempt_integrated(self, session, who, event):
        request = self.serving[who]
        assert request.pop("chosen") == event["attempt"] and not request["won"]
        del self.requests[session, event["attempt"]]["merged"]  # a check serves once
        request["won"] = not (event["stale"] or event["problem"])

    def call_relayed(self, session, who, event):
        from_parent = event["by"] == "check" and self.serving[who]["sender"]
        from_parent = from_parent and not self.serving[self.parent[who]]["tries"]
        call = {"name": event["name"], "by": event["by"], "users_own": not from_parent}
        self.calls[who, event["call"]] = call
        if event["by"] == "hook":
            about = self.calls[who, event["about"]]
            before = event["input"]["event"] == "PreToolUse"
            assert before != bool(about.get("called")), "a hook on the wrong side of its call"
            if before:
                about.setdefault("guards", []).append(call)

    def question_asked(self, session, who, event):
        assert who not in self.subagents, "a subagent asked"
        request = self.serving[who]
        assert not request["origin"]["terms"].get("unattended"), "an unattended request waits"
        if event["kind"] == "question":
            assert not request["sender"] and not request["line"], "not the user's to answer"
        self.questions[session, event["question"]] = event

    def question_answered(self, session, who, event):
        question = self.questions.pop((session, event["question"]))
        self.calls[who, question["call"]]["user_said_yes"] = yes = event["answer"] != "no"
        if event["answer"] == "always":
            self.saved[self.projects[session]].add(self.calls[who, question["call"]]["name"])
        if yes and (line := question["plan"].get("line")):
            balance = self.serving[who]["origin"]["terms"].get("line_balance", 4)
            self.granted[pair(line)] += balance

    def permission_decided(self, session, who, event):
        call, origin = self.calls[who, event["call"]], self.serving[who]["origin"]
        assert "allowed" not in call, "decided twice"
        call["allowed"] = event["allowed"]
        kind, terms = CLASS.get(call["name"], "team"), origin["terms"]
        if event["allowed"] and not call.get("users_own"):
            assert kind not in terms.get("deny", ()), "more permission than the user gave"
            assert kind == "read" or not (origin["line"] or who in self.subagents)
            saved = call["name"] in self.saved[self.projects[session]]
            if terms.get("plan"):  # a question that was open when the mode changed still counts
                assert kind in ("read", "team") or call.get("user_said_yes"), "it acts in plan mode"
            accepted = kind == "change" and terms.get("edits")
            unasked = kind in ("read", "team") or terms.get("yes") or accepted
            assert (unasked and not call.get("secret")) or saved or call.get("user_said_yes")

    def tool_called(self, session, who, event):
        call = self.calls[who, event["call"]]
        assert call.get("allowed") and not call.get("called") and not self.serving[who]["stopped"]
        call["called"] = True
        if not call.get("by"):
            self.in_order(call, self.turn_calls[who])
            self.guarded(call, self.serving[who]["origin"]["terms"])

    def guarded(self, call, terms):
        guards = call.get("guards", ())
        assert guards or not terms.get("hooks"), "no hook saw the call"
        assert all(guard.get("returned") for guard in guards), "it began before its hook ended"
        said = {guard["said"] for guard in guards}
        assert not said & {"deny", "stop"} and ("ask" not in said or call.get("user_said_yes"))

    def in_order(self, call, asked):
        """Only reads overlap. Anything else runs after all before it, and before all after it."""
        place = next(index for index, each in enumerate(asked) if each is call)
        for earlier in asked[:place]:
            both_read = CLASS.get(call["name"]) == CLASS.get(earlier["name"]) == "read"
            assert both_read or earlier.get("returned"), "a write out of order"

    def tool_returned(self, session, who, event):
        call = self.calls[who, event["call"]]
        assert not call.get("returned"), "two observations"
        call["returned"], call["said"] = True, (event["hook"] or {}).get("decision")
        self.charge(who, event["usage"])
        request = self.serving[who]
        if call.get("by") == "check":
            request["checked"] = event["exit"] == 0
            if not request["checked"]:
                request["idle_checks"] = (request["idle_checks"] or 0) + 1
        if call["name"] == "preguntar" and request["sender"] and not event["error"]:
            request["asked_parent"] = True


def budget(request):
    return request["terms"].get("budget", 20)


def pair(line):
    return json.dumps([line["asker"], line["peer"], line["topic"]])
