from harness import call, needs, until


def test_a_command_survives_a_killed_daemon_and_cannot_reach_it(own_orq, model):
    needs("bwrap")
    orq = own_orq
    line = f"echo 1 >> n; until [ -e go ]; do sleep 0.02; done; ls -A {orq.home.folder}; echo end"
    model.on("go", call("ejecutar", comando=f"({line}) 2>/dev/null"), lambda r: r.results[0])
    orq.start()
    sent = orq.submit("go", "Ana", yes=True)
    until((orq.project / "n").exists)
    orq.kill()
    orq.start()
    orq.write("go", "")
    assert orq.wait(sent)["text"] == "end\n[exit 0]"
    assert orq.read("n") == "1\n"
