"""Downloads upstream's released CRDs into a folder for `UPSTREAM_FIXTURES` to name. They are not ours to ship.

Without them a test cluster's CRDs are made from traingate's own schemas, and no test can show that one is wrong.
"""

import argparse
import sys
import urllib.request
from pathlib import Path
from typing import NamedTuple


class Release(NamedTuple):
    repository: str
    tag: str
    # The path of a CRD in the repository, with `{}` in place of its plural.
    path: str
    # The plurals of the CRDs to take, by the folder that the tests look in.
    plurals: dict[str, tuple[str, ...]]


_TRAINER_PATH = "manifests/base/crds/trainer.kubeflow.org_{}.yaml"
_TRAINER_PLURALS = ("trainjobs", "trainingruntimes", "clustertrainingruntimes")

RELEASES = (
    Release(
        "kubernetes-sigs/jobset",
        "v0.12.0",
        "config/components/crd/bases/jobset.x-k8s.io_{}.yaml",
        {"crds": ("jobsets",)},
    ),
    Release("kubeflow/trainer", "v2.3.0", _TRAINER_PATH, {"crds": _TRAINER_PLURALS}),
    Release("kubeflow/trainer", "v2.1.0", _TRAINER_PATH, {"more-crds/trainer-2.1": _TRAINER_PLURALS}),
    Release("kubeflow/trainer", "v1.9.4", "manifests/base/crds/kubeflow.org_{}.yaml", {"more-crds": ("pytorchjobs",)}),
    Release(
        "kubernetes-sigs/kueue",
        "v0.19.2",
        "config/components/crd/bases/kueue.x-k8s.io_{}.yaml",
        {
            "crds": ("workloads", "resourceflavors", "localqueues", "clusterqueues"),
            "more-crds": ("cohorts", "workloadpriorityclasses"),
        },
    ),
    Release("kubeflow/mpi-operator", "v0.8.0", "manifests/base/kubeflow.org_{}.yaml", {"more-crds": ("mpijobs",)}),
    Release(
        "ray-project/kuberay",
        "v1.7.0",
        "ray-operator/config/crd/bases/ray.io_{}.yaml",
        {"more-crds": ("rayclusters", "rayjobs")},
    ),
    Release(
        "kubernetes-sigs/lws",
        "v0.10.0",
        "config/crd/bases/leaderworkerset.x-k8s.io_{}.yaml",
        {"more-crds": ("leaderworkersets",)},
    ),
    # This repository has no tags.
    Release(
        "kubernetes-sigs/wg-policy-prototypes",
        "25056e1f3eb5cab1e693b8c880eb693a84e099af",
        "policy-report/crd/v1alpha2/wgpolicyk8s.io_{}.yaml",
        {"more-crds": ("policyreports", "clusterpolicyreports")},
    ),
)


def download(folder: Path, source: str) -> None:
    for release in RELEASES:
        for part, plurals in release.plurals.items():
            (folder / part).mkdir(parents=True, exist_ok=True)
            for plural in plurals:
                url = f"{source}/{release.repository}/{release.tag}/{release.path.format(plural)}"
                try:
                    with urllib.request.urlopen(url, timeout=60) as response:
                        (folder / part / f"{plural}.yaml").write_bytes(response.read())
                except OSError as error:
                    sys.exit(f"cannot download {url}: {error}")


if __name__ == "__main__":
    # It runs before any dependency is installed.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--source", default="https://raw.githubusercontent.com", help="serves REPOSITORY/TAG/PATH")
    download(**vars(parser.parse_args()))
