import pytest
from crashing import Forked
from harness import Orq


@pytest.fixture
def mortal(model, tmp_path):
    """Like `own_orq`, but its daemons are forked, so a restart costs next to nothing."""
    user = Orq(Forked(tmp_path / "own"), model, tmp_path)
    yield user
    try:
        user.leave()
    finally:
        user.daemon.stop()
    if user.verifies:
        user.daemon.verify()
