from tools.files.secrets import SECRET_FILES, is_secret_file, may_name_secret_file


def test_the_quick_test_passes_over_no_secret_file():
    patterns = [pattern.replace("**", "a") for pattern in SECRET_FILES if pattern[0] != "!"]
    paths = [pattern.replace("*", star) for pattern in patterns for star in ("", "x.y")]
    for path in (*paths, *(f"{path.upper()}.bak" for path in paths)):
        assert is_secret_file(path), path
        assert may_name_secret_file(["a.py", path.rpartition("/")[2], "z.py"]), path
    assert not may_name_secret_file(["keys.py", "environment.md", "Makefile"])
