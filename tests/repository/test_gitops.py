"""Policies among the checked files, Flux's and Argo CD's releases, and what a pull request brings."""

import pytest

from tests.manifests import POD, TTL, admission_policy, edit, jobset, namespaced_policy, policy
from tests.repository.samples import IMMUTABLE, SECRET, line_of, outcomes, replace, unrendered, write_chart

MISSPELT = {"name": "label", "expression": "objct.metadata.?labels.experiment.hasValue()"}


def findings(ran):
    return [finding for result in ran.json()["results"] for finding in result["findings"]]


@pytest.mark.parametrize(
    "documents",
    [
        [policy(validations=[MISSPELT])],
        [namespaced_policy(validations=[MISSPELT])],
        admission_policy("standard", MISSPELT["expression"]),
    ],
    ids=lambda documents: documents[0]["kind"],
)
def test_a_broken_policy_fails_on_its_line(repository, write, check, documents):
    write("policy.yaml", *documents)
    write("job.yaml", jobset())
    ran = check(".")
    (finding,) = findings(ran)
    assert (ran.status, finding["line"]) == (1, line_of("policy.yaml", "objct"))
    assert "unknown variable 'objct'" in finding["message"]


def test_a_sound_policy_passes_and_judges_nothing(repository, write, check):
    never = edit(namespaced_policy(validations=[{"name": "no", "expression": "false"}]), {"metadata.namespace": None})
    write("all.yaml", never, jobset())
    ran = check(".", "--strict")
    assert (ran.status, ran.json()["summary"]["checked"]) == (0, 2)


def test_a_misspelt_field_in_a_policy_is_a_warning(repository, write, check):
    write("p.yaml", policy(kinds=["JobSet"], validations=[{"name": "a", "expression": "has(object.spec.suspnd)"}]))
    (finding,) = findings(check("."))
    assert (finding["action"], finding["line"], "suspnd" in finding["message"]) == (
        "Warn",
        line_of("p.yaml", "suspnd"),
        True,
    )


def helm_release(changes=None):
    chart = {"spec": {"chart": "./charts/llm", "sourceRef": {"kind": "GitRepository", "name": "self"}}}
    identity = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease"}
    return edit(identity | {"metadata": {"name": "tune", "namespace": "nlp"}, "spec": {"chart": chart}}, changes)


def application(changes=None):
    spec = {
        "source": {"repoURL": "https://example.com/a.git", "path": "charts/llm"},
        "destination": {"namespace": "nlp"},
    }
    identity = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application"}
    return edit(identity | {"metadata": {"name": "tune", "namespace": "argocd"}, "spec": spec}, changes)


@pytest.fixture
def chart(repository, tools, write):
    write_chart(write, "charts/llm")
    write("charts/llm/values-prod.yaml", {"secret": SECRET})
    values = {"values.yaml": f"secret: {SECRET}", "name": SECRET}
    write("apps/values.yaml", {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "more"}, "data": values})


FROM_MAP = {"kind": "ConfigMap", "name": "more"}
HELM = "spec.source.helm"
LEAKY = {
    "Flux's values": helm_release({"spec.values.secret": SECRET}),
    "Flux's valuesFiles": helm_release({"spec.chart.spec.valuesFiles": ["./charts/llm/values-prod.yaml"]}),
    "Flux's valuesFrom": helm_release({"spec.valuesFrom": [FROM_MAP]}),
    "Flux's targetPath": helm_release({"spec.valuesFrom": [FROM_MAP | {"valuesKey": "name", "targetPath": "secret"}]}),
    "Argo's values": application({f"{HELM}.values": f"secret: {SECRET}"}),
    "Argo's valuesObject": application({f"{HELM}.valuesObject.secret": SECRET, f"{HELM}.values": "secret: a"}),
    "Argo's valueFiles": application({f"{HELM}.valueFiles": ["values-prod.yaml"]}),
    "Argo's parameters": application({f"{HELM}.parameters": [{"name": "secret", "value": SECRET}]}),
    "Argo's sources": application(
        {
            "spec.source": None,
            "spec.sources": [
                {"path": "charts/llm", "helm": {"valueFiles": ["$own/charts/llm/values-prod.yaml"]}},
                {"ref": "own"},
            ],
        }
    ),
}


@pytest.mark.parametrize("release", LEAKY.values(), ids=LEAKY)
def test_a_chart_is_judged_with_its_releases_values_and_not_with_its_defaults(chart, write, check, release):
    write("apps/release.yaml", release)
    ran = check(".", "--render", "--skip-other-files")
    (result,) = ran.json()["results"]
    assert (ran.status, result["namespace"], result["name"]) == (1, "nlp", "tune-llm")
    assert result["renderedFrom"].startswith(f"charts/llm for {release['kind']} ")
    assert [finding["policy"] for finding in result["findings"]] == ["forbidden-secrets"]


OTHERS = {
    "not in this repository": helm_release({"spec.chart.spec.sourceRef.kind": "HelmRepository"}),
    "'../outside' is not in": helm_release({"spec.chart.spec.chart": "../outside"}),
    "'oci' is not in": helm_release({"spec.chart": None, "spec.chartRef": {"kind": "OCIRepository", "name": "oci"}}),
    "Secret 'more'": helm_release({"spec.valuesFrom": [FROM_MAP | {"kind": "Secret"}]}),
    "postRenderers": helm_release({"spec.postRenderers": [{"kustomize": {}}]}),
    "'kueue' is not in": application({"spec.source": {"repoURL": "registry.example.com", "chart": "kueue"}}),
    "outside the repository": application({f"{HELM}.valueFiles": ["../../../values.yaml"]}),
    "does not exist": application({f"{HELM}.valueFiles": ["values-none.yaml"]}),
    "not among the checked paths": application({"spec.source.path": "charts"}),
    "generates": application({"kind": "ApplicationSet"}),
    "'' is not in": helm_release({"spec": ["odd"]}),
}


@pytest.mark.parametrize(("reason", "release"), OTHERS.items(), ids=OTHERS)
def test_any_other_release_is_unchecked(chart, write, check, reason, release):
    write("apps/release.yaml", release)
    ran = check("apps", "--render", "--strict")
    assert (ran.status, reason in unrendered(ran)["tune"]) == (1, True), ran.out


def test_each_overlay_of_a_release_is_rendered_with_its_own_values(chart, write, check):
    write("base/release.yaml", helm_release())
    write("base/kustomization.yaml", {"resources": ["release.yaml"]})
    write("staging/kustomization.yaml", {"resources": ["../base"]})
    write("prod/kustomization.yaml", {"resources": ["../base"], "patches": [{"path": "patch.yaml"}]})
    write("prod/patch.yaml", helm_release({"spec": {"values": {"secret": SECRET}}}))
    results = check(".", "--render", "--skip-other-files").json()["results"]
    assert {each["renderedFrom"].split()[-1]: each["allowed"] for each in results} == {"prod": False, "staging": True}


def test_an_application_that_makes_itself_and_others_is_rendered_once(chart, write, check):
    root = application({"metadata.name": "root", "spec.source.path": "root"})
    write("root/Chart.yaml", {"apiVersion": "v2", "name": "root", "version": "1.0.0"})
    write("root/templates/all.yaml", root, LEAKY["Argo's values"])
    write("apps/root.yaml", root)
    assert [result["allowed"] for result in check("apps", "--render").json()["results"]] == [False]


def test_the_old_side_of_a_release_has_its_old_values(chart, write, check, commit):
    write("apps/release.yaml", helm_release({"spec.values": {"image": "trainer:2", "ttl": 30}}))
    commit()
    flags = ".", "--render", "--skip-other-files", "--base=main"
    assert [finding.get("old") for finding in findings(check(*flags))] == [True]
    replace("apps/release.yaml", "trainer:2", "trainer:3")
    ((_, operation, *rules),) = outcomes(check(*flags))
    assert (operation, IMMUTABLE in rules) == ("UPDATE", True)


def test_findings_that_the_base_has_too_are_old_and_fail_nothing(repository, write, check, commit, traingate):
    leaky = {f"{POD}.imagePullSecrets": [{"name": SECRET}]}
    write("legacy.yaml", jobset(leaky | {TTL: 30}, "legacy"))
    write("edited.yaml", jobset({TTL: 30}, "edited"))
    commit()
    write("legacy.yaml", jobset(leaky | {TTL: 30, "metadata.labels.a": "b"}, "legacy"))
    ran = check(".", "--base=main", "--strict")
    assert (ran.status, ran.json()["summary"]) == (0, {"checked": 2, "denied": 0, "warned": 0, "skipped": 0, "old": 3})

    write("edited.yaml", jobset({TTL: 20}, "edited"))
    write("new.yaml", jobset({TTL: 30}, "new"))
    ran = check(".", "--base=main", "--strict")
    marks = {each["name"]: [finding.get("old") for finding in each["findings"]] for each in ran.json()["results"]}
    assert (ran.status, marks) == (1, {"edited": [None], "legacy": [True, True], "new": [None]})
    said = traingate("check", ".", "--base=main").out
    assert "warning (old): JobSet default/legacy" in said
    assert said.endswith("3 objects checked: 0 denied, 2 with warnings; 2 old findings, which the base has too\n")
    annotations = traingate("check", ".", "--base=main", "-o", "github").out
    assert (annotations.count("::notice "), annotations.count("::warning ")) == (2, 2)
