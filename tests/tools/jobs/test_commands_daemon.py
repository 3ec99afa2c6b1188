from harness import call, needs

from tools.files.secrets import MASK


def test_an_agent_keeps_its_tmp_and_gets_the_files_that_the_user_passes(orq, model):
    needs("bwrap")
    orq.write("test.pem", "a certificate")
    calls = [
        call("ejecutar", comando=line)
        for line in ("cp test.pem /tmp/a", "cmp /tmp/a <(printf 'a certificate') && cat /tmp/a")
    ]
    model.on("go", *calls, lambda r: r.results[0])
    assert orq.send("go", yes=True, pass_files=["*.pem"])["text"] == f"{MASK}\n[exit 0]"
