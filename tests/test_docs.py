import re
import shlex
import textwrap

import pytest
import yaml

from sandbox import ROOT
from tests.manifests import POD, at, jobset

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


@pytest.mark.parametrize(
    "page", ["admission-policies", "cel", "checker", "output-formats", "policies", "policy-tests", "will-it-start"]
)
def test_a_page_shows_what_its_command_prints(traingate, monkeypatch, page):
    monkeypatch.chdir(ROOT)
    text = (ROOT / f"docs/reference/{page}.md").read_text()
    ((command, output),) = re.findall(r"```console\n\$ traingate (.*?)\n(.*?)```", text, re.DOTALL)
    assert traingate(*shlex.split(command)).out == output


@pytest.mark.parametrize(
    "name", ["launch", "node-fit", "pod-admission", "pod-structure", "queue", "references", "typos"]
)
def test_the_page_of_a_policy_has_each_of_its_rules_and_no_other(name):
    rules = yaml.safe_load((ROOT / f"policies/{name}/policy.yaml").read_text())["spec"]["validations"]
    table = (ROOT / f"docs/reference/will-it-start/{name}.md").read_text().split("## Rules\n\n")[1].split("\n\n")[0]
    first_cells = "".join(row.split("|")[1] for row in table.splitlines())
    assert sorted(re.findall(r"`(.*?)`", first_cells)) == sorted(rule["name"] for rule in rules)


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
    policies = write("policy.yaml", sample("lookups", "kind: Policy"))
    freeze = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "freeze", "namespace": "platform"}}
    given = write("job.yaml", jobset()), "-p", policies, "--context", write("c.yaml", freeze | {"data": {"ml": "yes"}})
    assert [traingate("check", *given, "--strict", "-n", namespace).status for namespace in ("ml", "cv")] == [1, 0]


def test_the_samples_of_mutations_do_what_they_say(traingate, write):
    both = sample("mutations", "kind: Policy") + textwrap.indent(sample("mutations", "escapeKey"), "    ")
    job = yaml.safe_load(traingate("mutate", write("job.yaml", jobset()), "-p", write("policy.yaml", both)).out)
    pod = job["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
    assert job["metadata"]["labels"] == {"team": "default"}
    assert pod["metadata"]["labels"] == {"sidecar.istio.io/inject": "false"}
    assert pod["spec"]["containers"][0]["env"] == [{"name": "NCCL_DEBUG", "value": "WARN"}]


def test_the_sample_of_a_mutating_admission_policy_does_what_it_says(traingate, write):
    policy = write("policy.yaml", sample("mutating-policies", "kind: MutatingAdmissionPolicy"))
    job = yaml.safe_load(traingate("mutate", write("job.yaml", jobset()), "-p", policy).out)
    assert at(job, f"{POD}.initContainers[0].resources") == {"requests": {"cpu": "500m"}}


# Kubernetes, Helm or the shell says these, or traingate puts them together from parts.
OTHERS_MESSAGES = re.compile(
    r"failed calling|no endpoints|context deadline|x509|service .* not found|values don't meet|helm install|ImagePull"
    r"|/etc/traingate|command not found|no matches for kind|no such key|it would set"
)


def test_each_message_on_the_troubleshooting_page_is_one_that_traingate_has():
    files = [file for folder in ("webhook", "policies", "charts") for file in (ROOT / folder).rglob("*")]
    source = " ".join(file.read_text() for file in files if file.suffix in (".py", ".yaml", ".tpl"))
    source = " ".join(re.sub(r'"\s*\n\s*f?"', "", source).split())
    first_cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    quotes = [quote for cell in first_cells for quote in re.findall(r"`([^`[][^`]*)`", cell) if " " in quote.strip()]
    parts = [part.strip(" \"'") for quote in quotes if not OTHERS_MESSAGES.search(quote) for part in quote.split("…")]
    assert len(parts) > 30
    assert [part for part in parts if part not in source] == []
