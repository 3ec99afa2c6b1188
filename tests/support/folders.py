"""Real folders and repositories for the tests of file history."""

import os
import subprocess
from pathlib import Path


def sh(folder, command):
    who = {f"GIT_{a}_{b}": "t@t" for a in ("AUTHOR", "COMMITTER") for b in ("NAME", "EMAIL")}
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **who}
    done = subprocess.run(
        ["sh", "-c", command], cwd=folder, env=env, capture_output=True, text=True, umask=0o022
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def repository(folder, command):
    """Commits what `command` makes."""
    sh(folder, f"git init -q -b main; {command}; git add -A; git commit -qm start")


def files(folder, git=False):
    """Each file's mode and bytes, and each link's target."""
    return {
        str(path.relative_to(folder)): (
            os.readlink(path) if path.is_symlink() else (path.stat().st_mode, path.read_bytes())
        )
        for path in Path(folder).rglob("*")
        if (path.is_symlink() or path.is_file()) and (git or ".git" not in path.parts)
    }
