import pytest

from events.home.paths import Home
from orchestrator.settings.load import load
from orchestrator.settings.trust import Repository, trust


class Files:
    """A project and a user's folder, read with no daemon."""

    def __init__(self, folder):
        self.home, self.folder = Home(folder / "state"), folder.resolve() / "project"
        self.project = str(self.folder)
        self.folder.mkdir()

    def write(self, path, content):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def user(self, content):
        return self.write(self.home.settings, content)

    def load(self, env=None, **flags):
        return load(self.home, self.project, env or {}, flags)

    def trust(self):
        trust(self.home, self.project, Repository.read(self.project).digest())


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
