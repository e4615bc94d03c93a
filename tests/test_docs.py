import re

import pytest

from sandbox import ROOT
from tests.manifests import POD, jobset
from webhook.view import SHAPE

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "certs/README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_sample_policy_and_configuration_work_together(traingate, write):
    policy, config = (
        write(
            f"{page}.yaml",
            re.search(r"```yaml\n(.*?)```", (ROOT / f"docs/reference/{page}.md").read_text(), re.DOTALL)[1],
        )
        for page in ("policies", "configuration")
    )
    job = write("job.yaml", jobset({f"{POD}.containers[0].image": "registry.example.com/a:1"}))
    assert "team: default" in traingate("mutate", job, "-p", policy, "-c", config).out
    assert traingate("rehearse", job, "-p", policy, "-c", config, "--strict").status == 0


def test_the_worked_example_of_a_kind_is_the_one_that_is_tested():
    assert (ROOT / "examples/kinds/volcano-job.yaml").read_text() in (ROOT / "docs/reference/own-kinds.md").read_text()


def test_the_tables_of_the_view_have_a_row_for_each_field_and_for_no_other():
    tables = re.findall(
        r"^\| `workload\.`.*\n.*\n((?:\|.*\n)+)", (ROOT / "docs/reference/policies.md").read_text(), re.MULTILINE
    )
    rows = [row.strip("|").split(" | ") for table in tables for row in table.splitlines()]
    described = {name for names, meaning, *_ in rows if meaning.strip() for name in re.findall(r"`(\w+)`", names)}
    # This one has a table of its own.
    assert described | {"changes"} == SHAPE.keys()


def sample(page, containing):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / f"docs/reference/{page}.md").read_text(), re.DOTALL)
    return next(block for block in blocks if containing in block)


def test_the_sample_of_a_teams_policy_does_what_it_says(traingate, write):
    policies = write("team/policy.yaml", sample("cluster-policies", "kind: NamespacedPolicy"))
    assert traingate("test", "--strict", policies.parent).status == 0
    assert "[nlp:experiments/label]" in traingate("check", write("a.yaml", jobset()), "-p", policies, "-n", "nlp").out
    labelled = write("b.yaml", jobset({"metadata.labels.experiment": "a"}))
    assert "WANDB_PROJECT" in traingate("mutate", labelled, "-p", policies, "-n", "nlp").out


def test_the_sample_of_a_lookup_does_what_it_says(traingate, write):
    head = "apiVersion: traingate.dev/v1alpha1\nkind: Policy\nmetadata: {name: freeze}\n"
    policies = write("policy.yaml", head + sample("policies", "reads:"))
    freeze = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "freeze", "namespace": "platform"}}
    given = write("job.yaml", jobset()), "-p", policies, "--context", write("c.yaml", freeze | {"data": {"ml": "yes"}})
    assert [traingate("check", *given, "--strict", "-n", namespace).status for namespace in ("ml", "cv")] == [1, 0]
