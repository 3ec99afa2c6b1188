from harness import call, needs, until


def test_an_agent_keeps_its_tmp_and_gets_the_files_that_the_user_passes(orq, model):
    needs("bwrap")
    orq.write("test.pem", "a certificate")
    calls = [call("ejecutar", comando=line) for line in ("cp test.pem /tmp/a", "cat /tmp/a")]
    model.on("go", *calls, lambda r: r.results[0])
    assert orq.send("go", yes=True, pass_files=["*.pem"])["text"] == "a certificate\n[exit 0]"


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
