"""An SDK is imported only as far as it is used, and every one of its names is still there."""

import subprocess
import sys

import pytest

SCRIPT = """
import sys
from orchestrator.models.sdks.loading import load

load(maker := sys.argv[1])
assert f"{maker}.types.beta.beta_deleted_file" not in sys.modules
assert f"{maker}.types.batch" not in sys.modules
sdk = sys.modules[maker]
assert issubclass(sdk.RateLimitError, sdk.APIStatusError)
assert not hasattr(sdk, "no_such_name")
assert all(hasattr(sdk, name) for name in sdk.__all__)
"""


@pytest.mark.parametrize("maker", ["anthropic", "openai"])
def test_an_sdk_loads_in_part_and_lacks_nothing(maker):
    subprocess.run([sys.executable, "-c", SCRIPT, maker], check=True)
