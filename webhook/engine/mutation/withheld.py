"""Says what the mutations would change that Config sets to Warn or Audit. Each is tried, and its result is dropped."""

from collections.abc import Iterator

import orjson

from webhook.apiserver.shape import without_keys
from webhook.apiserver.sizes import TooLarge
from webhook.deadline import OutOfTime
from webhook.engine.disclosure import SEE_CHECK, sees_only_the_request
from webhook.engine.mutation import mutate_object, with_mutated_child
from webhook.engine.mutation.recording import authors_part
from webhook.engine.report import Report, finding_of
from webhook.engine.request import Facts
from webhook.paths import Difference, Json, Path, differing_subtrees, format_path, splice_between, with_value
from webhook.policy.model import Policy, weaker
from webhook.policy.ruleset import Withheld
from webhook.text import private, public, shorten
from webhook.workload import applied
from webhook.workload.model import Workload

_MAX_CHANGES = 10
_MAX_VALUE = 200
# The spot patch is no entry of a policy's `mutations`, and goes by this name.
_SPOT_PATCH = "patch"


def report_withheld(written: Workload, mutated: Json, facts: Facts) -> Report:
    """`mutated` is the object after the mutations that do apply. No trial can keep it from being admitted."""
    report = Report()
    # A child was reported on with its parent.
    if written.old is not None or written.parent is not None or facts.judged_maker is not None:
        return report
    for held in facts.settings.withheld:
        try:
            _try_each_mutation(held, written, mutated, facts, report)
        except (TooLarge, OutOfTime) as error:
            reason = private(str(error), "the object is too large, or time ran out")
            report.add_unchecked(public("its mutations could not be tried: ") + reason, held.bound.policy.name)
    return report


def _try_each_mutation(held: Withheld, written: Workload, mutated: Json, facts: Facts, report: Report) -> None:
    bound = held.bound._replace(strongest_action=held.action)
    before = _outcome(written.edited(mutated), facts)
    for name, policy in _steps(held.bound.policy):
        trial = facts.under(facts.settings.applying(policy))
        manifest, problems = mutate_object(trial)
        assert manifest is not None
        failures = [finding for finding in problems.findings if (finding.policy, finding.rule) == (policy.name, name)]
        report.findings += [finding._replace(action=weaker(finding.action, held.action)) for finding in failures]
        for reason, policies in problems.unchecked.items():
            report.add_unchecked(reason, *policies)
        after = _outcome(written.edited(manifest), trial)
        if changes := list(differing_subtrees(before, after)):
            listed = ", ".join(_describe(change, written) for change in changes[:_MAX_CHANGES])
            more = f", and make {len(changes) - _MAX_CHANGES} more changes" if len(changes) > _MAX_CHANGES else ""
            message = f"not applied: it would {listed}{more}"
            places = dict.fromkeys(_place(without_keys(path), written) for path, _, _ in changes[:_MAX_CHANGES])
            brief = f"not applied: it would change {', '.join(places)}{more}{SEE_CHECK}"
            message = public(message) if sees_only_the_request(policy, facts) else private(message, brief)
            report.findings.append(finding_of(bound, name, held.action, message))
        before = after


def _steps(policy: Policy) -> Iterator[tuple[str, Policy]]:
    """The policy as far as each of its mutations, since a later one may build on an earlier one."""
    for count, mutation in enumerate(policy.mutations, 1):
        yield mutation.name, policy._replace(mutations=policy.mutations[:count], applies_preemption_mode=False)
    if policy.applies_preemption_mode:
        yield _SPOT_PATCH, policy


def _outcome(workload: Workload, facts: Facts) -> Json:
    """What a user cares about: the object's own fields and its child, without our record and our entries."""
    own: Json = with_value(authors_part(workload.manifest, workload.kind), applied.ANNOTATION, None)
    if not own["metadata"].get("annotations"):
        own = with_value(own, ("metadata", "annotations"), None)
    if workload.template is not None:
        own = with_value(own, workload.inner_path, with_mutated_child(workload, facts)[0].child)
    return own


def _place(path: Path, workload: Workload) -> str:
    if workload.is_in_child(path):
        return f"the {workload.becomes.kind.name}'s {format_path(path[len(workload.inner_path) :])}"
    return format_path(path)


def _describe(change: Difference, workload: Workload) -> str:
    path, old, new = change
    place = _place(path, workload)
    if new is None:
        return f"remove {place}"
    if type(old) is list and type(new) is list and not (splice := splice_between(old, new)).removed:
        return f"add {_text(splice.added)} to {place}"
    return f"set {place} to {_text(new)}"


def _text(value: object) -> str:
    return shorten(orjson.dumps(value).decode(), _MAX_VALUE)
