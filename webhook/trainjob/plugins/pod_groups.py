"""Trainer's gang scheduling plugins, which mark every pod as a member of the TrainJob's PodGroup."""

from webhook.paths import Json
from webhook.trainjob.builders import JobSetBuilder
from webhook.trainjob.constants import POD_TEMPLATE
from webhook.trainjob.sources import from_plugin


def apply_coscheduling(builder: JobSetBuilder, settings: Json) -> None:
    label = (*POD_TEMPLATE, "metadata", "labels", "scheduling.x-k8s.io/pod-group")
    for job in builder.jobs:
        job.set(label, builder.name, from_plugin("coscheduling"))


def apply_volcano(builder: JobSetBuilder, settings: Json) -> None:
    annotation = (*POD_TEMPLATE, "metadata", "annotations", "scheduling.k8s.io/group-name")
    for job in builder.jobs:
        job.set(annotation, builder.name, from_plugin("volcano"))
