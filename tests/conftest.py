import json
import os
from typing import NamedTuple

import hypothesis
import pytest
from click.testing import CliRunner

from sandbox.processes import clean_environment
from webhook.cli.main import main
from webhook.manifests.writing import to_yaml

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def isolated_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - clean_environment().keys():
            patch.delenv(name)
        patch.setenv("KUBECONFIG", os.devnull)
        yield


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


@pytest.fixture
def traingate():
    """Runs a command in this process. A traceback fails the test."""

    def run(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        return Ran(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture
def write(tmp_path):
    """Writes text, bytes or documents to a file, and gives its path."""

    def write_file(name, *content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content[0], bytes):
            path.write_bytes(content[0])
        else:
            path.write_text("---\n".join(part if isinstance(part, str) else to_yaml(part) for part in content))
        return path

    return write_file
