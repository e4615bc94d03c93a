"""`traingate policies`."""

import json
from collections.abc import Sequence

import click

from webhook.cli import cluster_rules, clusters, options, terminal
from webhook.cli.inputs import read_context
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import Frozen, ReadFailed
from webhook.cluster.live import LiveCluster
from webhook.cluster.reads import Reads
from webhook.deadline import NO_DEADLINE
from webhook.manifests.document import InputError
from webhook.offline import explaining
from webhook.paths import Json
from webhook.policy import matching
from webhook.policy.config import PolicyException
from webhook.policy.loading import BUILTIN_FOLDER, Sources
from webhook.policy.model import ACTIONS, APPLY, Policy, weaker
from webhook.policy.ruleset import RuleSet, configured_rules, mutations_setting, strongest_allowed
from webhook.text import printable, suggestion


@click.command("policies", short_help="List the policies in force, or explain one.")
@click.argument("name", required=False)
@options.policy_sources
@options.cluster_policies
@click.option(
    "-n", "--namespace", help="The namespace whose settings to show. Default: that of the kubeconfig's context."
)
@options.context
@options.connection
@options.cluster_config
@click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", show_default=True, help="The output format."
)
def command(
    name: str | None,
    sources: Sources,
    namespace: str | None,
    context: tuple[str, ...],
    kubeconfig: str | None,
    kube_context: str | None,
    cluster_config: options.ClusterConfig,
    output: str,
) -> None:
    """List the policies in force in a namespace, with their params and exceptions; or explain the one named NAME.

    NAME may be POLICY/RULE, as in the brackets of a finding.

    Without -c or -p, it shows the Config and policies of the kubeconfig's cluster, if there is one.
    """
    is_asked_for = bool(kubeconfig or kube_context or sources.cluster or cluster_config.name)
    is_given_rules = bool(sources.config or sources.policies or not sources.builtin)
    cluster = None
    if is_asked_for or (cluster_config.is_used and not is_given_rules):
        cluster, own_namespace = _connect(kubeconfig, kube_context, is_asked_for)
        namespace = namespace or own_namespace
    namespace = namespace or "default"
    if cluster is None:
        rules = options.load_rules(sources)
    else:
        rules = cluster_rules.load_for(cluster, sources, cluster_config).in_namespaces([namespace])
    reads = Reads(FileCluster((document.value for document in read_context(context)), cluster), NO_DEADLINE.reads_end)
    try:
        overrides = rules.config.overrides_for(namespace, lambda: matching.labels_of(reads.namespace(namespace)))
    except ReadFailed as error:
        raise InputError(f"{error}; check your permissions, or give the Namespace with --context") from None
    for assumption in reads.assumptions:
        terminal.print_notice(assumption)
    here = rules.policies_in(namespace)
    name, rule = _policy_and_rule(name, here) if name else (name, None)
    chosen = [policy for policy in here if name in (None, policy.name, policy.own_name)]
    if name is None:
        chosen = [policy for policy in chosen if not policy.kyverno or policy.kyverno.namespace in ("", namespace)]
    if name and not chosen:
        hint = suggestion(name, [policy.name for policy in here]) or "; `traingate policies` lists them"
        raise InputError(f"unknown policy '{name}'{hint}")
    parts = [each.name for policy in chosen for each in policy.rules]
    parts += [each.name for policy in chosen for each in policy.mutations]
    if rule and rule not in parts:
        # A finding may name a step that is no rule, so the policy is still worth showing.
        terminal.print_notice(f"policy '{name}' has no rule '{rule}'{suggestion(rule, parts)}")
        rule = None
    entries = [_entry(policy, rules, namespace, overrides) for policy in chosen]
    preemption = rules.config.preemption(overrides)
    spot = {
        "defaultMode": preemption.default_mode,
        "allowedModes": preemption.allowed_modes,
        "nodeLabels": preemption.markers.labels,
    }
    if output == "json":
        terminal.say(json.dumps({"namespace": namespace, "policies": entries, "preemption": spot}, indent=2))
    elif name:
        for policy, entry in zip(chosen, entries, strict=True):
            _explain(policy, entry, rule)
    else:
        terminal.print_table([["POLICY", "ACTION", "APPLIES TO", "PARAMS"], *map(_row, entries)])
        terminal.say("\n" + printable(f"Preemption in {namespace}: {_pairs(spot)}"))
        for entry in entries:
            _print_exceptions(entry)


def _policy_and_rule(text: str, policies: Sequence[Policy]) -> tuple[str, str | None]:
    """A policy's own name may have a slash in it too."""
    text = text.removeprefix("[").removesuffix("]") or text
    name, _, rule = text.rpartition("/")
    if not name or any(text in (policy.name, policy.own_name) for policy in policies):
        return text, None
    return name, rule


def _connect(kubeconfig: str | None, kube_context: str | None, is_asked_for: bool) -> tuple[LiveCluster | None, str]:
    """The built-in policies can be shown with no cluster, so one that nobody asked for need not answer."""
    try:
        cluster, namespace = clusters.connect(kubeconfig, kube_context)
        cluster.api.get("/version", NO_DEADLINE.reads_end)
    except (InputError, ReadFailed, Frozen) as error:
        if is_asked_for:
            raise
        terminal.print_notice(f"showing the built-in defaults, since no cluster's Config could be read: {error}")
        return None, ""
    return cluster, namespace


def _entry(policy: Policy, rules: RuleSet, namespace: str, overrides: tuple[int, ...]) -> Json:
    """One policy as `-o json` shows it. The text is made from the same entry."""
    settings = rules.config.policy_settings(policy.name, overrides)
    rule_entries = _rule_entries(policy, settings, rules.config.cannot_start(overrides))
    actions = {rule[key] for rule in rule_entries if rule["enabled"] for key in ("action", "actionIfCertain")}
    exceptions = [
        exception
        for exception in rules.config.exceptions
        if exception.policy == policy.name and exception.is_for(namespace)
    ]
    return {
        "name": policy.name,
        "binding": policy.binding or None,
        "file": None if policy.file.startswith(BUILTIN_FOLDER) else policy.file,
        "description": policy.description,
        "enabled": settings.get("enabled", policy.enabled),
        "actions": sorted(actions, key=ACTIONS.index, reverse=True),
        "rules": rule_entries,
        "mutates": bool(policy.mutations),
        "mutations": mutations_setting(policy, settings) if policy.mutates else None,
        "appliesTo": explaining.applies_to(policy),
        "params": (policy.params or {}) | settings["params"],
        "exceptions": [_exception_entry(exception) for exception in exceptions],
        "policyExceptions": [
            {"name": each.name, "images": each.images, "allowedValues": each.values, "expired": each.has_expired()}
            for each in (policy.kyverno.exceptions if policy.kyverno else ())
        ],
    }


def _exception_entry(exception: PolicyException) -> Json:
    entry = exception._asdict() | {
        "expires": exception.expires and str(exception.expires),
        "expired": exception.has_expired(),
    }
    entry["skipMutations"] = entry.pop("skips_mutations")
    return entry


def _rule_entries(policy: Policy, settings: Json, cannot_start: str) -> list[Json]:
    """Each rule as Config leaves it. The policy's own `action` caps whatever was set for a rule."""
    cap = strongest_allowed(policy, settings)
    in_force = {rule.name: rule for rule in configured_rules(policy, settings["rules"], cannot_start)}
    entries = []
    for written in policy.rules:
        rule = in_force.get(written.name, written)
        entries.append(
            {
                "name": rule.name,
                "enabled": rule.name in in_force,
                "action": weaker(rule.action, cap),
                "actionIfCertain": weaker(rule.action_if_certain or rule.action, cap),
            }
        )
    return entries


def _rule_state(rule: Json) -> str:
    if not rule["enabled"]:
        return "off"
    if rule["actionIfCertain"] == rule["action"]:
        return str(rule["action"])
    return f"{rule['action']}, or {rule['actionIfCertain']} if certain"


def _row(entry: Json) -> list[str]:
    cells = entry["name"], _state(entry), entry["appliesTo"], _pairs(entry["params"])
    return [printable(cell) for cell in cells]


def _state(entry: Json) -> str:
    if not entry["enabled"]:
        return "off"
    mutate = []
    if entry["mutates"]:
        # The cluster's own mutating policy has no setting here.
        mutate = ["Mutate" if entry["mutations"] else "Predict"]
    if entry["mutations"] not in (None, APPLY):
        mutate = [f"Mutate ({entry['mutations']} only)"]
    return ", ".join(entry["actions"] + mutate) or "off"


def _pairs(values: Json) -> str:
    return " ".join(f"{key}={json.dumps(value)}" for key, value in values.items())


def _print_exceptions(entry: Json) -> None:
    for exception in entry["exceptions"]:
        scope = f"{exception['namespace']}/{exception['name']}"
        if who := [*exception["users"], *(f"group {group}" for group in exception["groups"])]:
            scope += f", by {', '.join(who)}"
        if exception["skipMutations"]:
            scope += ", not mutated"
        if exception["expired"]:
            scope += f", expired {exception['expires']}"
        elif exception["expires"]:
            scope += f", until {exception['expires']}"
        rule = f"/{exception['rule']}" if exception["rule"] else ""
        terminal.say(printable(f"Exception to {entry['name']}{rule}: {scope}: {exception['reason']}"))
    for each in entry["policyExceptions"]:
        allowed = ", ".join([*each["images"], *each["allowedValues"]])
        remarks = (f", allows {allowed}" if allowed else "") + (", expired" if each["expired"] else "")
        terminal.say(printable(f"Exception to {entry['name']}: PolicyException {each['name']}{remarks}"))


def _explain(policy: Policy, entry: Json, only_rule: str | None) -> None:
    terminal.say(click.style(printable(policy.name), bold=True) + printable(f" ({entry['file'] or 'built in'})"))
    if policy.description:
        terminal.say(click.wrap_text(printable(" ".join(policy.description.split())), 100))
    facts = {
        "Binding": policy.binding,
        "Action": _state(entry),
        "Applies to": entry["appliesTo"],
        "Params": _pairs(entry["params"]),
    }
    terminal.say("".join(f"\n{label}: {printable(value)}" for label, value in facts.items() if value))
    _print_exceptions(entry)
    terminal.say("\nRules:")
    for rule, configured in zip(policy.rules, entry["rules"], strict=True):
        if only_rule in (None, rule.name):
            meaning = explaining.meaning_of(rule)
            terminal.say(printable(f"  {rule.name} ({_rule_state(configured)}): {meaning}"))
    for mutation in policy.mutations:
        for program in mutation.programs if only_rule in (None, mutation.name) else ():
            terminal.say(printable(f"  {mutation.name} (Mutate): {' '.join(program.source.split())}"))
    if examples := explaining.examples_to_show(policy, only_rule):
        terminal.say("\nExamples, from its tests:")
    for title, findings in examples:
        terminal.say(printable(f"  {title}" + ("" if findings else ": admitted")))
        for finding in findings:
            action = click.style(finding["action"], fg=terminal.COLOURS[finding["action"]])
            terminal.say(f"    {action} {printable(finding['message'])}")
