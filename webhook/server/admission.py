"""AdmissionReview v1: its request to the engine's, and a verdict to its response."""

import base64
import re
from typing import Any

import orjson

from webhook.cluster.interface import TRAINING_KINDS, Resource
from webhook.deadline import Deadline
from webhook.engine import Finding, Request, Verdict
from webhook.engine.disclosure import as_public
from webhook.paths import Json
from webhook.policy.model import AUDIT, DENY, WARN
from webhook.text import plural, printable, shorten, shorten_sentence

API_VERSION = "admission.k8s.io/v1"
OPERATIONS = ("CREATE", "UPDATE", "DELETE", "CONNECT")

# The API server cuts a warning at 256 characters once all of a write's warnings pass 4,096, and then drops the rest.
_MAX_WARNING = 256
_WARNING_ROOM = {"mutate": 1024, "validate": 3072}
# What a TrainJob's finding says of a value that its author did not write. webhook/trainjob/rendering.py words it.
_ORIGIN = re.compile(
    r" \((?:from|in the JobSet made from|added by Trainer's \w+ plugin for) (?:Cluster)?TrainingRuntime [^()]*\)"
)
_MAX_DENIALS = 100
_MAX_DENIAL = 2000
_CODES = {"Unauthorized": 401, "Forbidden": 403, "RequestEntityTooLarge": 413, "Invalid": 422, "TooManyRequests": 429}
_NOUNS: dict[type, str] = {dict: "an object", str: "a string", list: "a list"}


class BadReview(Exception):
    """What was sent is not an AdmissionReview."""


def _take(holder: Json, path: str, kind: type, default: Any = None) -> Any:
    """The field of `holder` that `path` ends in. Without a default it is required, and cannot be an empty string."""
    value = holder.get(path.rpartition(".")[2])
    is_required = default is None
    if type(value) is kind and not (is_required and value == ""):
        return value
    if value is None and not is_required:
        return default
    is_missing = value is None or type(value) is kind
    raise BadReview(f"{path} is required" if is_missing else f"{path} must be {_NOUNS[kind]}")


def parse(body: bytes, timeout: float) -> tuple[str, Request]:
    """The uid and the request. Raises BadReview."""
    try:
        review = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise BadReview(f"the body is not JSON, or is nested too deeply: {error}") from None
    if type(review) is not dict or review.get("apiVersion") != API_VERSION or review.get("kind") != "AdmissionReview":
        raise BadReview(
            f"expected apiVersion {API_VERSION} and kind AdmissionReview; set admissionReviewVersions: [v1]"
        )
    sent = _take(review, "request", dict)
    uid = _take(sent, "request.uid", str)
    operation = _take(sent, "request.operation", str)
    if operation not in OPERATIONS:
        raise BadReview(f"request.operation must be one of {', '.join(OPERATIONS)}")
    user = _take(sent, "request.userInfo", dict, {})
    _take(user, "request.userInfo.username", str, "")
    if sent.get("object") is None and operation in ("CREATE", "UPDATE"):
        raise BadReview(f"request.object is required for {operation}")
    old = None if operation == "CREATE" else sent.get("oldObject")
    if operation == "UPDATE" or old is not None:
        old = _take(sent, "request.oldObject", dict)
    namespace = _take(sent, "request.namespace", str, "")
    name = _take(sent, "request.name", str, "")
    resource = _resource(sent, namespace)
    subresource = _take(sent, "request.subResource", str, "")
    namespace = namespace if resource.namespaced else ""
    manifest = sent.get("object")
    return uid, Request(
        operation,
        resource,
        namespace,
        name,
        user,
        manifest,
        old,
        subresource,
        sent,
        Deadline(timeout),
        body_size=len(body),
    )


def uid_at_start_of(body: bytes) -> str | None:
    """For a review that is not read whole. An API server writes the uid as the first field of the request."""
    found = re.match(rb'[^{]*\{[^{]*"request":\s*\{\s*"uid":\s*"([\w-]{1,100})"', body)
    return found[1].decode() if found else None


def _resource(sent: Json, namespace: str) -> Resource:
    identity = _take(sent, "request.kind", dict)
    served = _take(sent, "request.resource", dict, {})
    kind = _take(identity, "request.kind.kind", str)
    group = _take(identity, "request.kind.group", str, "")
    version = _take(identity, "request.kind.version", str, "")
    known = TRAINING_KINDS.get(kind)
    if known is not None and known.group == group:
        return known if version in known.versions else known._replace(versions=(version,))
    group = _take(served, "request.resource.group", str, group)
    version = _take(served, "request.resource.version", str, version)
    plural_name = _take(served, "request.resource.resource", str, f"{kind.lower()}s")
    return Resource(group, (version,), plural_name, kind, bool(namespace) and kind != "Namespace")


def respond(uid: str, phase: str, verdict: Verdict, patch: list[Json], is_authenticated: bool = False) -> bytes:
    """Every answer is made here, so this is where a caller who is not authenticated is told less."""
    verdict = verdict if is_authenticated else as_public(verdict)
    response: Json = {"uid": uid, "allowed": True}
    if verdict.findings or verdict.unchecked or verdict.exceptions or verdict.annotations:
        if denials := [finding for finding in verdict.findings if finding.action == DENY]:
            response |= {"allowed": False, "status": _status(denials)}
        if warnings := _warnings(verdict, phase):
            response["warnings"] = warnings
        if annotations := _audit_annotations(verdict):
            response["auditAnnotations"] = annotations
    if patch and response["allowed"]:
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(orjson.dumps(patch)).decode()}
    return orjson.dumps({"apiVersion": API_VERSION, "kind": "AdmissionReview", "response": response})


def _status(denials: list[Finding]) -> Json:
    """The status lists no causes, because kubectl would print those in place of the message."""
    lines = [printable(shorten(f"{f.label} {f.describe()}", _MAX_DENIAL)) for f in denials[:_MAX_DENIALS]]
    if len(denials) > _MAX_DENIALS:
        lines.append(f"and {len(denials) - _MAX_DENIALS} more; `traingate check` lists them all")
    # An SDK's exception, or a controller's condition, often shows only the first line, so that has a problem in full.
    if len(lines) > 1:
        lines[0] += f" (the first of {len(denials)} problems)"
    message = "\n  - ".join(lines)
    reason = denials[0].reason
    status = {"status": "Failure", "code": _CODES[reason], "reason": reason, "message": message}
    # The API server makes a Retry-After header of this.
    return status | {"details": {"retryAfterSeconds": 1}} if reason == "TooManyRequests" else status


def _warnings(verdict: Verdict, phase: str) -> list[str]:
    """Each warning is one line, because the API server silently drops a warning with a control character in it."""
    texts = []
    for finding in verdict.findings:
        if finding.action == WARN:
            texts.append(_fullest_that_fits(finding))
    if phase == "validate":
        texts += [f"[traingate/unchecked] {reason}" for reason in verdict.unchecked]
    warnings: list[str] = []
    unique = list(dict.fromkeys(texts))
    # Some room is kept for a last warning that counts those left out.
    room = _WARNING_ROOM[phase] - 80
    for text in unique:
        warning = shorten_sentence(printable(shorten_sentence(text, _MAX_WARNING)), _MAX_WARNING)
        if (room := room - len(warning)) < 0:
            return [
                *warnings,
                f"and {plural(len(unique) - len(warnings), 'more warning')}; `traingate check` lists them all",
            ]
        warnings.append(warning)
    return warnings


def _fullest_that_fits(finding: Finding) -> str:
    """The field and the place in the runtime go before any of the message does, since `check` gives them both."""
    for text in (finding.describe(), finding.message):
        if len(warning := f"{finding.label} {text}") <= _MAX_WARNING:
            return warning
    return _ORIGIN.sub("", warning)


def _audit_annotations(verdict: Verdict) -> dict[str, str]:
    # A webhook's keys cannot hold a slash, so a policy's own go under <policy>.<key>.
    annotations = {
        re.sub(r"[^-\w.]", "-", f"{policy}.{key}", flags=re.ASCII)[-63:].strip("-_."): ", ".join(values)
        for (policy, key), values in verdict.annotations.items()
    }
    audited = [finding for finding in verdict.findings if finding.action == AUDIT or finding.audited][:_MAX_DENIALS]
    entries = {
        "findings": [
            {"policy": f.policy, "rule": f.rule, "field": f.field, "message": f.message[:_MAX_DENIAL]} for f in audited
        ],
        "exceptions": [{"policy": exception.policy, "reason": exception.reason} for exception in verdict.exceptions],
    }
    return annotations | {key: orjson.dumps(items).decode() for key, items in entries.items() if items}
