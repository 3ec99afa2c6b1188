import subprocess
from pathlib import Path

from harness import needs


def test_the_pages_pure_modules():
    needs("node")
    files = sorted(Path(__file__).with_name("page").glob("*.test.js"))
    ran = subprocess.run(["node", "--test", *files], capture_output=True, text=True)
    assert files and ran.returncode == 0, ran.stdout + ran.stderr
