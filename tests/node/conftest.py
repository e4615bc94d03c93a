import os

import pytest

from sandbox import binaries
from sandbox.node import requirements


@pytest.fixture(scope="session", autouse=True)
def machine_can_run_a_node():
    """Skips the test if it cannot. As root in CI, it fails instead."""
    try:
        requirements.check()
    except (requirements.NotPermitted, binaries.Missing) as error:
        (pytest.fail if os.environ.get("REQUIRE_CLUSTER") and os.geteuid() == 0 else pytest.skip)(str(error))
