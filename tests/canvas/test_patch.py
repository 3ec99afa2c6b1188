"""A patch as numbered lines."""

from canvas.server.history.patch import DiffLine, Patch

PATCH = """\
diff --git a/a b.txt b/a b.txt
index 1..2 100644
--- a/a b.txt\t
+++ b/a b.txt\t
@@ -7,2 +7,2 @@ def f():
 same\r
--- a line that looks like a header
+++ and another\x1b
\\ No newline at end of file
+secret changed, but it is secret.
# In the worktree of Bruno, not integrated
diff --git "a/año \\"x\\"\\t" "b/año \\"x\\"\\t"
new file mode 100644
@@ -0,0 +1 @@
+new
# The branch main moved
"""


def test_lines_are_numbered_and_kept_apart_from_what_looks_like_them():
    patch = Patch(PATCH, {10: "Bruno"})
    _, same, removed, added, about = patch.files["", "a b.txt"]
    assert same == DiffLine("same", 7, 7, "same")
    assert removed == DiffLine("removed", 8, None, "-- a line that looks like a header")
    assert (added.kind, added.new) == ("added", 8) and "\x1b" not in added.text
    assert about.kind == "about"
    assert patch.files["Bruno", 'año "x"\t'][1:] == [DiffLine("added", None, 1, "new")]
    assert patch.notes == ["+secret changed, but it is secret.", "The branch main moved"]
