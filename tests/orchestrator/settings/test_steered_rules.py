"""What steering text brings along, and a running request cannot take."""

import pytest
from harness import ApiError, held


def test_grants_that_steering_cannot_give_are_named_and_denials_refuse_it(orq, model):
    orq.write(".claude/commands/fix.md", "---\nallowed-tools: Bash(touch:*)\n---\nFix.")
    orq.write(".claude/commands/look.md", "---\ndisallowed-tools: Edit\n---\nLook.")
    orq.run("trust", "--yes")
    model.on("go", busy := held("done"))
    orq.submit("go", "Ana")
    busy.reached()

    def warned(text, **settings):
        return " ".join(orq.submit(text, "Ana", steer=True, **settings)["warnings"])

    assert "goes on without allowing ejecutar(touch" in warned("/fix")
    assert "--yes, changing to other" in warned("more", yes=True, model__name="other")
    assert "goes on without" not in warned("more")
    with pytest.raises(ApiError, match="disallowed-tools would not apply"):
        warned("/look")
