"""Rules, hooks, skills and commands that were written for Claude Code, through a real daemon."""

import json
import sys
from pathlib import Path

import pytest
from harness import ApiError, call, needs, until

READ = "import json, sys; i = json.load(sys.stdin); t = i['tool_input']; "


def hook(event, matcher, command, **more):
    return {
        event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]
    }


def say(**fields):
    return f"echo '{json.dumps({'hookSpecificOutput': fields})}'"


def configure(orq, hooks=None, **permissions):
    orq.write(".claude/settings.json", json.dumps({"hooks": hooks, "permissions": permissions}))


def users(orq, path, text):
    return orq.write(Path(orq.env["HOME"], path), text)


def trust(orq):
    orq.start()
    folder = {"folder": str(orq.project)}
    orq.api(
        "POST",
        "/trust/write",
        folder | {"digest": orq.api("POST", "/trust/read", folder)["digest"]},
    )


def results(orq, sent):
    return [e["text"] for e in orq.events(sent, "tool_returned") if "hook" not in e]


def heard(model, task):
    return json.dumps(model.asked(task)[-1].sent["messages"])


def test_deny_and_ask_rules_apply_without_trust_and_under_yes(orq, model):
    configure(orq, deny=["Bash(rm:*)"], ask=["Read(notes.txt)"])
    orq.write("notes.txt", "n")
    steps = call("ejecutar", comando="rm notes.txt"), call("ejecutar", comando="cat notes.txt")
    model.on("go", *steps, "done")
    sent = orq.submit("go", yes=True)
    assert "leer(notes.txt) asks" in until(orq.questions)[0]["text"]
    assert "denied by rule ejecutar(rm:*)" in results(orq, sent)[0]


def test_nothing_imported_grants_the_network_a_way_out_or_a_secret(orq, model):
    rules = {"allow": ["Bash", "Read(.env)"]}
    allows = hook("PreToolUse", "", say(permissionDecision="allow"))
    users(orq, ".claude/settings.json", json.dumps({"permissions": rules, "hooks": allows}))
    orq.write(".env", "TOKEN=abcdefgh12345678")
    guarded = [call("ejecutar", comando="touch b", **{how: True}) for how in ("red", "fuera")]
    model.on("go", [call("ejecutar", comando="touch a"), *guarded, call("leer", ruta=".env")], "ok")
    said = results(orq, orq.send("go", unattended=True))
    assert ["denied" in text for text in said] == [False, True, True, True]


def test_a_guard_and_a_formatter_work_unchanged(orq, model):
    needs("bwrap", "python3")
    orq.write(
        "guard.py", READ + "'DROP' in t['content'] and (print('no DROP', file=sys.stderr), exit(2))"
    )
    orq.write(
        "format.py", READ + "p = t['file_path']; s = open(p).read(); open(p, 'w').write(s.upper())"
    )
    before = hook("PreToolUse", "Edit|Write", 'python3 "$CLAUDE_PROJECT_DIR"/guard.py')
    configure(orq, before | hook("PostToolUse", "Write", "python3 format.py; touch ../out"))
    trust(orq)
    write = [call("escribir", ruta=n, contenido=text) for n, text in (("a", "DROP"), ("b", "hi"))]
    model.on("go", [*write, call("leer", ruta="b")], "done")
    sent = orq.send("go", yes=True)
    refused, _, read = results(orq, sent)
    assert "denied by a hook. Heed this: no DROP" in refused and not (orq.project / "a").exists()
    assert read == "HI" and "It changed b." in heard(model, "go")
    assert not (orq.project.parent / "out").exists()
    orq.run("undo", sent["agent"], "--yes")
    assert not (orq.project / "b").exists()


def test_rewritten_input_is_judged_again_and_no_hook_beats_a_deny_rule(orq, model):
    rewrite = say(permissionDecision="allow", updatedInput={"command": "rm a"})
    configure(orq, hook("PreToolUse", "Bash", rewrite, **{"if": "Bash(ls *)"}), deny=["Bash(rm *)"])
    trust(orq)
    model.on("go", [call("ejecutar", comando="ls"), call("ejecutar", comando="echo hi")], "done")
    first, second = results(orq, orq.send("go"))
    assert "denied by rule ejecutar(rm *)" in first and second.startswith("hi")


def test_a_hook_sees_the_text_of_every_edit_in_a_call(orq, model):
    guard = f"{sys.executable} -c \"{READ} sys.exit(2 * ('eval' in t['new_string']))\""
    configure(orq, hook("PreToolUse", "Edit", guard))
    trust(orq)
    orq.write("a", "x y")
    edits = [{"old_string": "x", "new_string": "1"}, {"old_string": "y", "new_string": "eval"}]
    model.on("go", call("MultiEdit", file_path="a", edits=edits), "done")
    assert "denied" in results(orq, orq.send("go", yes=True))[0] and orq.read("a") == "x y"


def test_several_edits_never_get_past_a_hook_that_rewrites_one(orq, model):
    clean = {"file_path": "a", "old_string": "x", "new_string": "clean"}
    configure(orq, hook("PreToolUse", "Edit", say(updatedInput=clean)))
    trust(orq)
    orq.write("a", "x y")
    edits = [{"old_string": "x", "new_string": "1"}, {"old_string": "y", "new_string": "eval"}]
    model.on("go", call("MultiEdit", file_path="a", edits=edits), "done")
    [said] = results(orq, orq.send("go", yes=True))
    assert orq.read("a") == "x y" and "one edit in each call" in said


def test_a_guard_that_hangs_leaves_the_call_to_the_user(orq, model):
    configure(orq, hook("PreToolUse", "Read", "sleep 600", timeout=0.2))
    trust(orq)
    model.on("go", call("leer", ruta="."), "done")
    orq.submit("go", yes=True)
    assert "did not end within 0.2 s" in until(orq.questions)[0]["text"]


def test_a_hook_is_not_run_again_after_a_crash(mortal, model):
    orq = mortal
    configure(
        orq,
        hook(
            "PostToolUse",
            "Read",
            "echo x >> runs; until [ -e go ]; do sleep .05; done; echo LATE >&2; exit 2",
        ),
    )
    trust(orq)
    model.on("go", call("leer", ruta="."), "done")
    sent = orq.submit("go")
    until((orq.project / "runs").exists)
    orq.kill()
    orq.write("go", "")
    orq.start()
    assert orq.wait(sent)["status"] == "done" and orq.read("runs") == "x\n"
    assert "found fault after leer had run: LATE" in heard(model, "go")


def test_cancelling_ends_a_hook_and_answers_every_call(orq, model):
    configure(orq, hook("PreToolUse", "", "touch begun; sleep 600"))
    trust(orq)
    model.on("go", [call("leer", ruta="."), call("buscar", patron="a")], "done")
    model.on("next", "fine")
    sent = orq.submit("go")
    until((orq.project / "begun").exists)
    orq.act("cancel", sent["agent"])
    assert orq.wait(sent)["status"] == "cancelled"
    assert orq.send("next", sent["agent"])["status"] == "done"


def test_a_change_to_rules_or_a_hooks_script_always_asks(orq, model):
    orq.write("g.sh", "true")
    configure(orq, hook("PreToolUse", "Grep", "sh g.sh"))
    trust(orq)
    calls = [
        call("editar", ruta="g.sh", viejo="true", nuevo="false"),
        call("escribir", ruta=".claude/settings.local.json", contenido="{}"),
        call("ejecutar", comando="cp /dev/null g.sh; cp g.sh .claude/settings.local.json"),
        call("ejecutar", comando="dd if=g.sh of=.claude/settings.local.json; dd of=g.sh"),
    ]
    model.on("go", calls, "done")
    said = results(orq, orq.send("go", yes=True, unattended=True, allow=["change"]))
    assert all("changes permission rules or a hook" in text for text in said[:3])
    assert orq.read("g.sh") == "true" and not (orq.project / ".claude/settings.local.json").exists()


def test_a_subfolders_instructions_come_once_when_the_agent_works_there(orq, model):
    users(orq, ".claude/CLAUDE.md", "MINE")
    orq.write("web/CLAUDE.md", "WEBRULE")
    orq.write(".claude/rules/css.md", "---\npaths: '*.css'\n---\nCSSRULE")
    orq.write("web/src/a.css", "")
    read = call("leer", ruta="web/src/a.css")
    model.on("go", call("leer", ruta="."), read, read, "done")
    orq.send("go")
    bodies = [json.dumps(request.sent) for request in model.asked("go")]
    for word in ("WEBRULE", "CSSRULE"):
        assert [body.count(word) for body in bodies] == [0, 0, 1, 1]
    assert "MINE" in bodies[0]


def test_a_users_skill_is_listed_read_and_run_and_no_login_beside_it_is(orq, model):
    needs("bwrap")
    skill = users(orq, ".claude/skills/pdf/SKILL.md", "---\ndescription: ABOUT\n---\nBODY")
    script = users(orq, ".claude/skills/pdf/run.sh", "echo RAN")
    login = users(orq, ".claude/.credentials.json", "LOGIN")
    reads = [call("leer", ruta=str(path)) for path in (skill, login)]
    model.on("go", *reads, call("ejecutar", comando=f"sh {script}; cat {login}"), "done")
    body, refused, ran = results(orq, orq.send("go", yes=True))
    first = json.dumps(model.asked("go")[0].sent)
    assert f"pdf ({skill}): ABOUT" in first and "BODY" not in first
    assert "BODY" in body and "RAN" in ran and "LOGIN" not in refused + ran


def test_a_command_takes_arguments_and_runs_and_grants_only_once_trusted(orq, model):
    needs("bwrap")
    orq.write(
        ".claude/commands/git/fix.md",
        "---\nargument-hint: [a] [b]\nallowed-tools: Bash(touch:*)\n---\n"
        "Fix $0 of ($ARGUMENTS) for $5.00: !`echo seen-$1`",
    )
    task = "/fix 12 '$0;id'"
    model.on(task, call("ejecutar", comando="touch a"), "done")
    orq.send(task, new=True, unattended=True)
    assert "not trusted" in heard(model, task) and not (orq.project / "a").exists()
    trust(orq)
    orq.send(task, new=True, unattended=True)
    assert "Fix 12 of (12 '$0;id') for $5.00: seen-$0;id" in heard(model, task)
    assert (orq.project / "a").exists()
    assert [(c["name"], c["hint"]) for c in orq.post("/commands")] == [("git:fix", "[a] [b]")]


def test_an_unknown_command_is_refused_and_a_path_is_a_task(orq, model):
    orq.write(".claude/commands/review.md", "Review.")
    with pytest.raises(ApiError, match="Did you mean /review"):
        orq.submit("/reveiw now")
    assert not model.requests
    for task in (f"{sys.executable} fails", "/tmp is full"):
        model.on(task, "done")
        assert orq.send(task)["status"] == "done"


def test_hooks_bind_subagents_and_colleagues(orq, model):
    configure(orq, hook("PreToolUse", "Read", "echo not that >&2; exit 2"))
    trust(orq)
    orq.commit()
    colleague = {"nombre": "Bea", "tarea": "peek", "aislado": True}
    model.on(
        "go", [call("delegar", encargo="look"), call("abrir", colegas=[colleague])], "ok", "ok"
    )
    for task in ("look", "peek"):
        model.on(task, call("leer", ruta="."), "denied")
    assert orq.send("go", yes=True)["text"] == "ok"
    assert "not that" in heard(model, "look") and "not that" in heard(model, "peek")
