"""What an agent and a request start with."""

import pytest
from harness import ApiError, call


def test_an_isolated_colleague_keeps_a_project_file_that_git_ignores(orq, model):
    orq.write(".gitignore", "CLAUDE.md\n")
    orq.write("CLAUDE.md", "Always use tabs.")
    orq.commit()
    bruno = {"nombre": "Bruno", "tarea": "look", "aislado": True}
    model.on("go", call("abrir", colegas=[bruno]), "waiting", "over")
    model.on("look", "seen")
    assert orq.send("go")["status"] == "done"
    [asked] = model.asked("look")
    assert "Always use tabs." in asked.system and asked.text.endswith("</context>\nlook")


@pytest.mark.parametrize("setting", ["check", "team__setup", "allow", "deny"])
def test_a_setting_that_holds_a_keys_value_is_refused(orq, model, setting):
    command = f"echo {model.key}"
    value = [f"ejecutar({command})"] if setting in ("allow", "deny") else command
    with pytest.raises(ApiError, match="holds the value of a key") as refusal:
        orq.submit("go", **{setting: value})
    assert model.key not in refusal.value.error and orq.agents() == {}
