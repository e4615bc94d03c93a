"""Trainer's gang scheduling plugins, which mark every pod as a member of the TrainJob's PodGroup."""

from webhook.paths import Json
from webhook.trainjob.builders import JobSetDraft
from webhook.trainjob.constants import POD_TEMPLATE
from webhook.trainjob.sources import from_plugin


def apply_coscheduling(draft: JobSetDraft, settings: Json) -> None:
    label = (*POD_TEMPLATE, "metadata", "labels", "scheduling.x-k8s.io/pod-group")
    for job in draft.jobs:
        job.set(label, draft.name, from_plugin("coscheduling"))


def apply_volcano(draft: JobSetDraft, settings: Json) -> None:
    annotation = (*POD_TEMPLATE, "metadata", "annotations", "scheduling.k8s.io/group-name")
    for job in draft.jobs:
        job.set(annotation, draft.name, from_plugin("volcano"))
