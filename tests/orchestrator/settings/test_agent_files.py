import pytest


def read(files, head, body="Do it."):
    files.write(".claude/agents/file.md", f"---\nname: one\n{head}\n---\n{body}\n")
    setup = files.load()
    return setup.types.get("one"), setup.warnings


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('Use when: tests fail. Example: "x"', 'Use when: tests fail. Example: "x"'),
        ("\n  First line\n  and more", "First line and more"),
        ("|\n  One\n  Two", "One\nTwo"),
        ("\n  Use when: it fails", "Use when: it fails"),
        ("[beta] reviewer", "[beta] reviewer"),
        ("Fixes issue #12 and others", "Fixes issue #12 and others"),
        (
            'Examples:\n<example>\nuser: "hi"\n</example>',
            'Examples:\n<example>\nuser: "hi"\n</example>',
        ),
    ],
)
def test_a_description_is_read_whole_however_it_is_written(files, written, meant):
    head = f"description: {written}\ncolor: red\ntools:\n  - Read\nmodel: inherit"
    kind, warnings = read(files, head, "Above\n---\nBelow")
    assert (kind.description, kind.prompt) == (meant, "Above\n---\nBelow")
    assert (kind.tools, kind.model, kind.unused, warnings) == (("leer",), "", ("color",), [])


@pytest.mark.parametrize(
    "tools",
    [
        *("tools: Read, Grep", "tools: [leer, buscar]", "tools:\n- leer\n- buscar"),
        *("Tools: read grep", "allowed-tools: Read(src/**), Glob, WebFetch"),
    ],
)
def test_tools_are_mapped_also_in_a_file_saved_on_windows(files, tools):
    text = f"\ufeff---\nname: One\n{tools}\n---\nDo it.\n".replace("\n", "\r\n")
    files.write(".claude/agents/sub/file.MD", text)
    kind = files.load().types["one"]
    assert kind.tools == ("leer", "buscar")
    assert not kind.offers("escribir")


def test_a_misspelt_tool_is_reported_and_never_means_all_tools(files):
    kind, warnings = read(files, "tools: Raed")
    assert kind.tools == ()
    assert "'Raed'. Did you mean Read?" in warnings[0]


@pytest.mark.parametrize(
    ("head", "offered"),
    [
        ("", "leer ejecutar mcp__a__x mcp__b__x"),
        ("tools: *", "leer ejecutar mcp__a__x mcp__b__x"),
        ("tools: []", ""),
        ("tools: Bash, mcp__a", "ejecutar mcp__a__x"),
        ("disallowedTools: Bash, mcp__a__*", "leer mcp__b__x"),
        ("permissionMode: plan", "leer"),
    ],
)
def test_a_type_offers_only_what_its_file_says(files, head, offered):
    kind, _ = read(files, head)
    assert (
        list(filter(kind.offers, ["leer", "ejecutar", "mcp__a__x", "mcp__b__x"])) == offered.split()
    )


def test_model_effort_turns_and_isolation_are_mapped(files):
    kind, _ = read(files, "model: Haiku\neffort: low\nmaxTurns: 7\nisolation: worktree")
    assert (kind.model, kind.effort, kind.max_turns) == ("claude-haiku-5-5", "low", 7)
    assert kind.isolated and not kind.remote


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n---\nname: x\nNo end.", "line 2: this --- has no closing"),
        ("Just text.", "line 1: an agent file starts with front matter"),
        ("---\nname: x\ntools: [Read\n---", "line 3: tools is not valid YAML"),
        ("---\ntool: Read\n---", "Did you mean tools?"),
        ("---\ndescription: a: b\ntool: Read\n---", "Did you mean tools?"),
        ("---\ndescription: a: b\n  tools: Read\n---", "line 3: tools is indented"),
        ("---\ndisallowedTools: Wirte\n---", "Did you mean Write?"),
        ("---\ntools: Read\ntools: Bash\n---", "line 3: tools is given twice"),
        ("---\nmaxTurns: many\n---", "max_turns should be"),
        ("---\nname: a/b\n---", "the name should be"),
        ('---\ndescription: "\\ud800"\n---', "bad.md"),
    ],
)
def test_a_broken_file_is_one_warning_and_blocks_no_other(files, text, cause):
    path = files.write(".claude/agents/bad.md", text)
    kind, [warning] = read(files, "")
    assert kind.prompt == "Do it."
    assert str(path) in warning and cause in warning
    assert "bad" not in files.load().types


def test_the_projects_own_folder_beats_the_users_which_beats_claude_codes(files):
    for folder in (".claude", files.home.folder, ".orq"):
        path = files.write(f"{folder}/agents/codex.md", "---\n---\nHi")
        assert files.load().types["codex"].source == str(path)


def test_a_repositorys_link_to_a_file_outside_it_waits_for_trust(files):
    private = files.write("../notes/diary.md", "---\ntitle: mine\n---\nPrivate.")
    (files.folder / ".claude").mkdir()
    (files.folder / ".claude/agents").symlink_to(private.parent)
    assert "diary" not in files.load().types
    files.trust()
    assert files.load().types["diary"].prompt == "Private."
