"""The patches of traingate and Kueue as Trainer 2.1 holds them: in podTemplateOverrides, one for each replicated job.

An override has no manager. Kueue knows its own by a label, and cuts the list at the first of them when it evicts the
job, so ours stand before that. Ours have their manager in `metadata.name`, which Trainer keeps and passes to no pod.
"""

from collections.abc import Collection

from webhook.paths import Json, Path, lookup, with_value, with_values
from webhook.trainjob.constants import OURS, POD_TEMPLATE, RESERVED, PatchManager

OVERRIDES: Path = ("spec", "podTemplateOverrides")

_MANAGER: Path = ("metadata", "name")
_POD_SET_LABEL: Path = ("metadata", "labels", "kueue.x-k8s.io/podset")


def _manager_of(override: Json) -> PatchManager | None:
    if lookup(override, _POD_SET_LABEL):
        return PatchManager.KUEUE
    return next((manager for manager in OURS if lookup(override, _MANAGER) == manager.value), None)


def _all(trainjob: Json) -> list[Json]:
    return lookup(trainjob, OVERRIDES) or []


def _with_all(trainjob: Json, overrides: list[Json]) -> Json:
    edited: Json = trainjob if overrides == _all(trainjob) else with_value(trainjob, OVERRIDES, overrides or None)
    return edited


def _grouped(trainjob: Json) -> dict[PatchManager | None, list[Json]]:
    """The overrides by who keeps them, in the order in which they should stand. The author's are under None."""
    groups: dict[PatchManager | None, list[Json]] = {manager: [] for manager in (None, *RESERVED)}
    for override in _all(trainjob):
        groups[_manager_of(override)].append(override)
    return groups


def _with_groups(trainjob: Json, groups: dict[PatchManager | None, list[Json]]) -> Json:
    return _with_all(trainjob, [override for group in groups.values() for override in group])


def paths_of(trainjob: Json, manager: PatchManager) -> list[Path]:
    return [(*OVERRIDES, index) for index, override in enumerate(_all(trainjob)) if _manager_of(override) is manager]


def templates_of(trainjob: Json, manager: PatchManager) -> dict[str, Json]:
    templates: dict[str, Json] = {}
    for override in _grouped(trainjob)[manager]:
        template = with_values(override, [(("targetJobs",), None), (_MANAGER, None)])
        templates |= {job.get("name") or "": template for job in override.get("targetJobs") or ()}
    return templates


def without(trainjob: Json, managers: Collection[PatchManager]) -> Json:
    return _with_all(trainjob, [override for override in _all(trainjob) if _manager_of(override) not in managers])


def with_those_of(trainjob: Json, other: Json, managers: Collection[PatchManager]) -> Json:
    present, others = _grouped(trainjob), _grouped(other)
    wanted = present | {manager: others[manager] for manager in managers}
    if wanted == present:
        return trainjob
    # An author's override may have stood after ours, and applying the same ones again must not move it.
    return _with_all(trainjob, _all(other)) if wanted == others else _with_groups(trainjob, wanted)


def with_patched_jobs(trainjob: Json, manager: PatchManager, jobs: list[Json]) -> Json:
    """`jobs` are as a patch of runtimePatches would have them. What an override has no field for is left out."""
    overrides = []
    for job in jobs:
        if template := _within_an_override(lookup(job, POD_TEMPLATE) or {}):
            override = {"targetJobs": [{"name": job["name"]}]} | template
            overrides.append(with_value(override, _MANAGER, manager.value))
    if not overrides:
        return without(trainjob, [manager])
    return _with_groups(trainjob, _grouped(trainjob) | {manager: overrides})


def _within_an_override(template: Json) -> Json:
    """An override can set all that we write into a pod template, apart from the security contexts."""
    pod = with_value(template.get("spec") or {}, ("securityContext",), None)
    for field in ("containers", "initContainers"):
        containers = [with_value(container, ("securityContext",), None) for container in pod.get(field) or ()]
        pod = with_value(pod, (field,), [container for container in containers if container.keys() != {"name"}] or None)
    kept: Json = with_value(template, ("spec",), pod or None)
    return kept
