"""One job's explanation, as `-o json` shows it and as a colleague would give it."""

from collections.abc import Iterator

from click import style

from webhook.cli.observations import amount, evidence_lines, observed_json, usage_json, usage_lines
from webhook.cli.reports.json import finding_json
from webhook.cli.results import Result
from webhook.cli.terminal import COLOURS
from webhook.kube.resources import Amounts, describe_amount
from webhook.offline.changes import Change
from webhook.offline.prospects import Answer, PodSetProspect, Prospect
from webhook.offline.queue_usage import QueueUsage
from webhook.offline.stuck import Observed
from webhook.paths import Json, format_path
from webhook.policy.model import AUDIT, DENY, WARN
from webhook.preflight.nodes.wording import NodeGroup, PlacementFit
from webhook.preflight.queue.assessment import Assessment, FlavorAssessment
from webhook.text import plural, printable
from webhook.workload.progress import Progress


def entry_of(
    result: Result, prospect: Prospect, changes: list[Change], observed: Observed | None, usage: QueueUsage | None
) -> Json:
    unseen = [*prospect.unseen, *(resource.kind for resource in (usage.unseen if usage else ()))]
    return {
        "file": result.file,
        "line": result.line,
        "kind": result.kind,
        "namespace": result.namespace,
        "name": result.name,
        "verdict": prospect.answer.value,
        "allowed": not result.has(DENY),
        "notes": list(prospect.notes),
        "queue": prospect.queue and _queue(prospect.queue),
        "queueUsage": usage and usage_json(usage),
        **observed_json(observed),
        "changes": [change._asdict() for change in changes],
        "podSets": [_pod_set(pod_set, prospect.noun) for pod_set in prospect.pod_sets],
        "findings": [finding_json(located) for located in result.findings],
        "unreported": [
            {"message": obstacle.message, "field": format_path(obstacle.path), "certain": obstacle.is_certain}
            for obstacle in prospect.unreported
        ],
        "unchecked": result.unchecked,
        "unseen": list(dict.fromkeys(unseen)),
    }


def _queue(assessment: Assessment) -> Json:
    return {
        "localQueue": assessment.local_queue,
        "isDefault": assessment.is_default_queue,
        "clusterQueue": assessment.cluster_queue,
    }


def _quantities(amounts: Amounts) -> Json:
    return {name: describe_amount(name, each) for name, each in amounts.items()}


def _pod_set(pod_set: PodSetProspect, noun: str) -> Json:
    groups = pod_set.in_queue.groups if pod_set.in_queue else ()
    placements = pod_set.on_nodes.placements if pod_set.on_nodes else ()
    return {
        "name": pod_set.name,
        "type": noun,
        "count": pod_set.pod_count,
        "requests": _quantities(pod_set.requests),
        "flavors": [_flavor(flavor, group.requests) for group in groups for flavor in group.flavors],
        "placements": list(map(_placement, placements)),
    }


# The text for people is made from that JSON.


def _flavor(flavor: FlavorAssessment, asked: Amounts) -> Json:
    objection = flavor.objection or (flavor.mode_conflict.objection if flavor.mode_conflict else "")
    ceilings: Json = {}
    for name, ceiling in flavor.ceilings.items():
        amounts = {"asked": asked[name], "most": ceiling.total, "own": ceiling.own, "borrowed": ceiling.borrowed}
        ceilings[name] = {key: describe_amount(name, each) for key, each in amounts.items()}
        ceilings[name] |= {"enough": asked[name] <= ceiling.total, "known": ceiling.is_known}
    return {"name": flavor.name, "usable": not objection, "objection": objection, "ceilings": ceilings}


def _placement(placement: PlacementFit) -> Json:
    nodes = list(map(_node_group, placement.groups))
    return {"flavors": list(placement.flavors), "mostPods": placement.most_pods, "nodes": nodes}


def _node_group(group: NodeGroup) -> Json:
    return {
        "name": group.name,
        "isShape": group.is_shape,
        "count": group.node_count,
        "podsEach": group.pods_each,
        "objection": group.objection,
    }


_VERDICTS = {
    Answer.NEVER: ("{job} can never start as it is.", "red"),
    Answer.BLOCKED: ("{job} may not start as things stand.", "yellow"),
    Answer.DENIED: ("{job} would be denied.", "red"),
    Answer.UNKNOWN: ("There is no telling whether {job} can start.", "magenta"),
    Answer.FAILING: ("{job} has pods that failed.", "red"),
    Answer.FAILED: ("{job} has failed.", "red"),
    Answer.MAY_NOT_TRAIN: ("{job} can start, but may not train as it is.", "yellow"),
    Answer.CLEAR: ("Nothing keeps {job} from ever starting.", "green"),
}
_CLEAR_SO_FAR = "Nothing that could be seen keeps {job} from ever starting."
_STARTED = {Progress.RUNNING: "{job} is running.", Progress.SUCCEEDED: "{job} has succeeded."}
_ACTIONS = {DENY: "denied", WARN: "warning", AUDIT: "audit"}


def render(entry: Json) -> str:
    sentence, colour = _VERDICTS[entry["verdict"]]
    if entry["verdict"] == Answer.CLEAR and entry["unseen"]:
        sentence = _CLEAR_SO_FAR
    if entry["verdict"] == Answer.CLEAR:
        sentence = _STARTED.get(entry["state"], sentence)
    elif entry["verdict"] == Answer.BLOCKED and entry["state"] == Progress.RUNNING:
        sentence = "{job} has started, but not all its pods can."
    job = "{kind} {namespace}/{name}".format_map(entry)
    lines = [style(printable(sentence.format(job=job)), fg=colour, bold=True)]
    lines += [f"  {style(printable(line), bold=True)}" for line in evidence_lines(entry)]
    lines += [f"  {printable(line)}" for line in _figures(entry)]
    for finding in entry["findings"]:
        word = style(_ACTIONS[finding["action"]], fg=COLOURS[finding["action"]], bold=True)
        lines += _finding(word, "[{policy}/{rule}]".format_map(finding), finding, entry["file"])
    for obstacle in entry["unreported"]:
        lines += _finding(style("problem", fg="yellow", bold=True), "[no rule reports it]", obstacle, file="")
    lines += [f"  {style('unchecked', fg='magenta', bold=True)}: {printable(reason)}" for reason in entry["unchecked"]]
    if entry["unseen"]:
        remedy = "give them with --context, or use --live with the right to list them"
        if not entry["file"]:
            remedy = "they are not installed, or you may not list them"
        lines.append(f"  {style('not seen', fg='magenta', bold=True)}: {', '.join(entry['unseen'])} objects; {remedy}")
    return "\n".join(lines)


def _finding(word: str, label: str, finding: Json, file: str) -> list[str]:
    place = f"{file}:{finding['line']}" if file else finding["field"]
    where = f" at {place}" if place else ""
    message = finding["message"]
    return [f"  {word} {style(printable(label + where), dim=True)}", f"    {printable(message)}"]


def _figures(entry: Json) -> Iterator[str]:
    yield from (f"{note[0].upper()}{note[1:]}." for note in entry["notes"])
    if queue := entry["queue"]:
        why = ", since it names none" if queue["isDefault"] else ""
        leads = f", which leads to ClusterQueue '{queue['clusterQueue']}'" if queue["clusterQueue"] else ""
        yield f"Its queue is '{queue['localQueue']}'{why}{leads}."
    if usage := entry["queueUsage"]:
        yield from usage_lines(usage)
    condition = entry["kueueCondition"]
    if condition and all(each["message"] != condition["message"] for each in entry["evidence"]):
        yield 'Kueue says of Workload {workload}: {type}={status} ({reason}): "{message}"'.format_map(condition)
    for pod_set in entry["podSets"]:
        asked = " and ".join(amount(name, each) for name, each in pod_set["requests"].items())
        pods = "1 pod," if pod_set["count"] == 1 else f"{pod_set['count']} pods, each"
        yield f'{pod_set["type"]} "{pod_set["name"]}": {pods} asking for {asked or "no resources"}'
        yield from (f"  flavor {flavor['name']} {_flavor_line(flavor)}" for flavor in pod_set["flavors"])
        for placement in pod_set["placements"]:
            yield from (f"  {line}" for line in _placement_lines(placement))
    if entry["changes"]:
        yield "What traingate changed in it:" if entry["state"] else "What traingate would change in it:"
        yield from ("  {description} [{by}]".format_map(change) for change in entry["changes"])


def _flavor_line(flavor: Json) -> str:
    if not flavor["usable"]:
        return str(flavor["objection"])
    short = {name: ceiling for name, ceiling in flavor["ceilings"].items() if not ceiling["enough"]}
    offers = " and ".join(_ceiling(name, ceiling) for name, ceiling in (short or flavor["ceilings"]).items())
    if not short:
        return f"has enough: up to {offers}"
    needed = " and ".join(ceiling["asked"] for ceiling in short.values())
    unless = "" if all(ceiling["known"] for ceiling in short.values()) else ", unless a Cohort adds quota"
    return f"can give at most {offers}, not {needed}{unless}"


def _ceiling(resource: str, ceiling: Json) -> str:
    parts = "" if ceiling["borrowed"] == "0" else " ({own} of its own, {borrowed} borrowed)".format_map(ceiling)
    return amount(resource, ceiling["most"]) + parts


def _placement_lines(placement: Json) -> Iterator[str]:
    """Nodes that the pods cannot use are of interest only if there are no others."""
    flavors = f"with flavor {' and '.join(placement['flavors'])}, " if placement["flavors"] else ""
    usable = [group for group in placement["nodes"] if not group["objection"]]
    if not usable:
        yield f"{flavors}no node can hold a pod:"
        yield from (f"  {_nodes(group)}: {group['objection']}" for group in placement["nodes"])
        return
    groups = "; ".join(f"{_nodes(group)}, {_limit(group['podsEach'], 'pod')} each" for group in usable)
    yield f"{flavors}the nodes can hold {_limit(placement['mostPods'], 'pod')}: {groups}"


def _nodes(group: Json) -> str:
    if group["isShape"]:
        return f"{_limit(group['count'], 'node')} of shape {group['name']}"
    return f"node {group['name']}" if group["count"] == 1 else f"{group['count']} nodes like {group['name']}"


def _limit(count: int | None, noun: str) -> str:
    return f"any number of {noun}s" if count is None else plural(count, noun)
