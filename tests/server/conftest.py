import pytest

from sandbox import ROOT
from sandbox.server import Server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """With the examples' policies and configuration."""
    flags = f"--config={ROOT}/examples/config.yaml", f"--policies={ROOT}/examples/policies"
    with Server(tmp_path_factory.mktemp("server"), *flags) as running:
        yield running
