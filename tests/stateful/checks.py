"""Holds an answer against what the model expects. Each function yields the faults that it finds."""

from typing import NamedTuple

from tests.stateful import pack
from tests.stateful.kinds import kind_of
from tests.stateful.model import Write
from tests.stateful.reading import APPLIED, OWNER, read

_RULES_ABOUT_PODS = {"gpu-cap", "least-gpus", "no-latest", "allowed-registries", "forbidden-secrets"}


class Fault(NamedTuple):
    headline: str
    detail: object

    def __str__(self):
        return f"{self.headline}: {self.detail}"


def our_annotations(manifest):
    annotations = manifest["metadata"].get("annotations", {})
    return {key: annotations.get(key) for key in (APPLIED, OWNER)}


def of_verdict(expected, answer):
    write = expected.write.value
    if answer.object and expected.denied_by:
        yield Fault(f"{write} got round a rule", sorted(expected.denied_by))
    for denial in answer.denials:
        # A tenant's policy is named after its namespace, as in `team:experiment/holds`.
        if denial.partition("/")[0].rpartition(":")[2] not in expected.denied_by | expected.left_open:
            yield Fault(f"{write} was denied", denial)


def in_an_outage(expected, answer, stored, patched):
    """`patched` is None for a whole file. It lacks the mutations, which only traingate can put back, so it may wait."""
    write = expected.write
    if answer.object is None:
        is_plain = patched is not None and our_annotations(patched) == our_annotations(stored)
        if is_plain and write in (Write.STOP, Write.PLACE):
            yield Fault(f"{write.value} was refused in an outage", "it must go through")
    elif write not in (Write.NOTHING, Write.STOP, Write.PLACE):
        yield Fault(f"{write.value} went through in an outage", "it must wait")
    elif our_annotations(answer.object) != our_annotations(stored):
        yield Fault("the record was rewritten in an outage", our_annotations(answer.object))


def of_object(when, expected, stored):
    expected, stored = expected.fields(), stored.fields()
    for field in expected | stored:
        if expected.get(field) != stored.get(field):
            yield Fault(f"the {field} is wrong {when}", f"it must be {expected.get(field)}, and is {stored.get(field)}")


def of_restarts(stored, updated):
    """To an operator, the same variables in another order are another pod, which it starts in place of the old."""
    old, new = read(stored), read(updated)
    if (old.pods, old.added) == (new.pods, new.added):
        pods = (kind_of(manifest).pods(manifest)["workers"] for manifest in (stored, updated))
        before, after = ([item["name"] for item in pod["containers"][0].get("env", ())] for pod in pods)
        if before != after:
            yield Fault("pods that mean the same were changed", f"their variables were {before}, and are {after}")


def of_mode_warning(old, new, answer):
    """An object from before traingate may name a mode that it never had. To get that one is no surprise."""
    before, after = (job.added.get(("workers", "mode")) for job in (old, new))
    if (
        before != after
        and not (after and after == old.mode)
        and not any("mode" in warning for warning in answer.warnings)
    ):
        yield Fault("the mode changed with no warning", f"from {before} to {after}")


def of_dependent(sent, gets_restarts, answer):
    """A TrainJob has no field for a failure policy, so that mutation alone is left for its JobSet."""
    if answer.object is None:
        yield Fault("a controller's dependent was refused", answer.denials)
        return
    expected = sent._replace(added=sent.added | ({("", "restarts"): pack.RESTARTS} if gets_restarts else {}))
    made = read(answer.object)
    # A JobSet takes over the owner and the mode of its TrainJob.
    added = {key: value for key, value in made.added.items() if key != ("", "owner")}
    yield from of_object("in a dependent", expected, made._replace(mode=sent.mode, added=added))


def of_jobset_without_record(model, answer):
    """Once the TrainJob has been edited, it may have a record."""
    if answer.object and model.admitted is None:
        broken = {breach.rule for breach in model.breaches(read(answer.object))} & model.in_force & _RULES_ABOUT_PODS
        if broken:
            yield Fault("a TrainJob with no record excused its JobSet", sorted(broken))
