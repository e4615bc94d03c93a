"""The engine, with no server and no cluster."""

import json
import tempfile
from pathlib import Path

from tests.manifests import config
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import TRAINING_KINDS
from webhook.crds.builtin_kinds import guess_resource
from webhook.kinds.loading import builtin_kinds
from webhook.policy.loading import Sources, load
from webhook.trainjob import model as trainjobs


def rules(settings=None, policies=(), builtin=True):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config(settings)))
        Path(folder, "policies.json").write_text("\n".join(map(json.dumps, policies)))
        return load(Sources([folder], f"{folder}/config.json", builtin))


def review(manifest, rule_set, old=None, user="alice", context=(), namespace="default", groups=()):
    cluster = FileCluster({**item, "metadata": {"namespace": namespace} | item["metadata"]} for item in context)
    operation, name = "CREATE" if old is None else "UPDATE", manifest["metadata"].get("name", "")
    resource = TRAINING_KINDS.get(manifest["kind"]) or guess_resource(manifest)
    who = {"username": user} | ({"groups": list(groups)} if groups else {})
    request = engine.Request(operation, resource, namespace, name, who, manifest, old)
    return engine.review(request, rule_set, cluster)


def workload_of(manifest, old=None, runtime=None, runtime_problem=None, is_stored=False):
    kinds = builtin_kinds()
    workload = trainjobs.workload_of(kinds.find(TRAINING_KINDS[manifest["kind"]]), manifest, kinds, is_stored)
    if runtime or runtime_problem:
        workload = workload.with_runtime(runtime, runtime_problem)
    return workload.as_update_of(workload_of(old, None, runtime, runtime_problem, True)) if old else workload


def summary(verdict):
    return [f"{finding.action} {finding.policy}/{finding.rule}" for finding in verdict.findings]
