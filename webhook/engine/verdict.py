"""What the engine takes and gives."""

from typing import NamedTuple

from webhook.cluster.interface import Resource
from webhook.paths import Json
from webhook.policy.config import Waiver
from webhook.policy.model import DENY

# The policy name of findings that no policy made.
ENGINE = "traingate"


class Request(NamedTuple):
    operation: str
    resource: Resource
    namespace: str
    name: str
    user: Json
    object: Json | None
    old: Json | None = None
    subresource: str = ""
    # The AdmissionRequest itself, if there is one, for the fields that only policies read.
    original: Json | None = None
    # Seconds until the answer is due.
    timeout: float = 60.0
    # The object is in the cluster already, and is judged as it stands.
    stored: bool = False


class Finding(NamedTuple):
    policy: str
    rule: str
    action: str
    message: str
    field: str | None = None
    # The HTTP reason of a denial.
    reason: str = "Forbidden"
    binding: str = ""
    # Also goes to the audit log, whatever its action.
    audited: bool = False
    # What it is about, by name. None for a finding that can never count as an old violation.
    about: object = None

    @property
    def label(self) -> str:
        return f"[{self.policy}, binding {self.binding}]" if self.binding else f"[{self.policy}/{self.rule}]"

    def describe(self) -> str:
        """With its field, unless the message has it already."""
        return self.message if not self.field or self.field in self.message else f"{self.field}: {self.message}"


class Verdict(NamedTuple):
    findings: list[Finding]
    # Why, for each thing that could not be evaluated.
    unchecked: list[str]
    # The object after mutation.
    object: Json | None
    # The exceptions that set findings aside.
    waivers: list[Waiver]
    # Values of policies' auditAnnotations, by policy and key.
    annotations: dict[tuple[str, str], list[str]]
    # How many policies ran.
    evaluated: int

    @property
    def allowed(self) -> bool:
        return all(finding.action != DENY for finding in self.findings)
