"""Saves the objects that the released traingate stores beside the real controllers.

    python -m tests.controllers.released_objects

tests/data/released/objects/README.md describes the files.
"""

import itertools
import json
import tempfile
from pathlib import Path

import click

from sandbox import ROOT, binaries
from sandbox.rig import Rig
from tests import released
from tests.cluster.harness import Namespace, admitted, install_crds_of
from tests.controllers.harness import Tenant
from tests.controllers.inputs import ZONE_A, add_nodes
from tests.reviewing import rules


def _save(name, stored):
    file = released.OBJECTS / released.COMMIT / f"{name}.jsonl"
    file.write_text("".join(json.dumps(item, separators=(",", ":")) + "\n" for item in stored))
    click.echo(file.relative_to(ROOT))


def _save_created_and_edited(rig, kind):
    ns = Namespace(rig.cluster, kind.lower())
    for state, tag in (("created", 1), ("edited", 2)):
        admitted(ns.apply(job := released.editable_job(kind, tag), "--server-side", user=None))
        _save(f"{ns.name}-{state}", [ns.get(job)])


def _save_queued_and_running(tenant, manifests):
    *runtimes, job = manifests
    job = tenant.queued(job)

    def save(state):
        stored = [tenant.get(manifest) for manifest in (*runtimes, job)]
        if job["kind"] == "TrainJob":
            stored.append(tenant.jobset_of(job))
        _save(f"{tenant.name}-{state}", stored)

    for runtime in runtimes:
        tenant.add_runtime(runtime)
    tenant.submit(job)
    tenant.wait_until_queued(job)
    save("queued")
    tenant.open_queue(ZONE_A)
    assert "unschedulable" not in tenant.places(job)
    save("running")
    tenant.remove_everything()


@click.command()
def main():
    """Saves a queued and a running job of each kind, in each spot mode, and two versions of each editable job."""
    try:
        with tempfile.TemporaryDirectory(prefix="traingate-released-") as folder:
            version = released.unpack(Path(folder))
            with Rig(Path(folder, "rig")) as rig:
                add_nodes(rig.kubelet)
                install_crds_of(rig.cluster, rules(*released.LENIENT).kinds)
                rig.gate.install(*released.LENIENT, version=version)
                for kind in released.EDITABLE_KINDS:
                    _save_created_and_edited(rig, kind)
                for kind, mode in itertools.product(("JobSet", "TrainJob"), released.MODES):
                    _save_queued_and_running(Tenant(rig, f"{kind.lower()}-{mode}"), released.manifests_of(kind, mode))
    except (binaries.Missing, released.NoHistory) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
