"""Which kinds must be watched for the rules in force."""

from collections.abc import Iterable, Iterator

from webhook.cluster.interface import Readable, Resource
from webhook.cluster.inventory import Fields, joined
from webhook.paths import Json
from webhook.policy.matching import selection_of
from webhook.policy.model import Policy, RuleInputs
from webhook.policy.ruleset import RuleSet
from webhook.preflight.devices import GPU_FIELDS
from webhook.preflight.finders import FINDERS


def every_field() -> Fields:
    """Each kind that any finder or the view reads, with the fields that any of them reads."""
    return joined(*(finder.reads for finder in FINDERS.values()), GPU_FIELDS)


def needed_fields(rules: RuleSet) -> Fields:
    """The kinds that a rule needs in any namespace. Each has all its fields, so a reload never has to list it again."""
    needed = kinds_read_by(inputs for policy in rules.policies for inputs in _inputs_in_force(policy, rules))
    return {resource: fields for resource, fields in every_field().items() if resource in needed}


def kinds_read_by(all_inputs: Iterable[RuleInputs]) -> set[Resource]:
    kinds: set[Resource] = set()
    for inputs in all_inputs:
        if "gpus" in inputs.field_names:
            kinds.update(GPU_FIELDS)
        if "obstacles" in inputs.field_names:
            # An expression that names no finder takes the obstacles whole.
            for finder in inputs.field_names & FINDERS.keys() or FINDERS:
                kinds.update(FINDERS[finder].reads)
    return kinds


def looked_up(rules: RuleSet) -> set[Readable]:
    """The kinds that a policy in force in any namespace looks up, or takes as params."""
    wanted: set[Readable] = set()
    for policy in rules.policies:
        if _settings_if_ever_on(policy, rules):
            wanted.update(policy.reads.values())
            # Params that a folder supplies are seldom looked for anywhere else.
            if (source := policy.param_source) and not source.candidates:
                wanted.add(Readable(source.api_version, source.kind, selection_of(source.reference)))
    return wanted


def _settings_if_ever_on(policy: Policy, rules: RuleSet) -> list[Json]:
    """Its settings at the top of Config and under each override, or none if it is off in them all."""
    layers = [(), *((index,) for index in range(rules.config.override_count))]
    settings = [rules.config.policy_settings(policy.name, overrides) for overrides in layers]
    return settings if any(own.get("enabled", policy.enabled) for own in settings) else []


def _inputs_in_force(policy: Policy, rules: RuleSet) -> Iterator[RuleInputs]:
    """One override may switch the policy on, and another one of its rules."""
    if not (settings := _settings_if_ever_on(policy, rules)):
        return
    for rule in policy.rules:
        if any(own["rules"].get(rule.name, {}).get("enabled", True) for own in settings):
            yield rule.inputs
    for mutation in policy.mutations:
        yield mutation.inputs
