"""Whose each temporary file in the state folder is."""

from events.home.paths import Home
from tools.upkeep import leftovers

OWN = (
    *("tmp/{}-Ana", "jobs/{}-Ana-1", "background/{}-Ana-2", "launcher/refused-{}-Ana"),
    *("worktrees/{}-Ana-trial", "worktrees/{}-Ana-trial.json"),
)


def test_each_session_has_its_own_and_no_lasting_worktree(tmp_path):
    home = Home(tmp_path)
    own = {id: [home.folder / name.format(id) for name in OWN] for id in ("aa", "aab")}
    lasting = (home.folder / name for name in ("worktrees/aa-Ana", "worktrees/aa-Ana.json"))
    for path in (*own["aa"], *own["aab"], *lasting):
        path.mkdir(parents=True)
    assert leftovers.temporary(home) == own
