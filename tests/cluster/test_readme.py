"""The README's walk, as a new user would take it. It is here because it needs Helm."""

import os
import re
import subprocess
import sys

from sandbox import ROOT, binaries


def test_each_command_prints_what_the_readme_shows(need, write, tmp_path):
    need("helm")
    readme = (ROOT / "README.md").read_text()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for name, content in re.findall(r"`(team/\w+\.yaml)`:\n\n```yaml\n(.*?)```", readme, re.DOTALL):
        write(name, content)
    folders = os.path.dirname(sys.executable), os.path.dirname(binaries.find("helm")), os.environ["PATH"]
    environment = os.environ | {"PATH": os.pathsep.join(folders)}
    shown = re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", readme, re.MULTILINE)
    assert len(shown) == 5
    for command, output in shown:
        done = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, check=False)
        assert done.stdout.decode() == output
