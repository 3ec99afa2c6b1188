from harness import call, needs


def test_an_agent_keeps_its_tmp_and_gets_the_files_that_the_user_passes(orq, model):
    needs("bwrap")
    orq.write("test.pem", "a certificate")
    calls = [call("ejecutar", comando=line) for line in ("cp test.pem /tmp/a", "cat /tmp/a")]
    model.on("go", *calls, lambda r: r.results[0])
    assert orq.send("go", yes=True, pass_files=["*.pem"])["text"] == "a certificate\n[exit 0]"
