"""What the engine answers."""

import datetime
import enum
import re
from typing import NamedTuple

from webhook.paths import Json, Path, format_path
from webhook.policy.config import PolicyException
from webhook.policy.model import DENY, Format, RuleInputs
from webhook.text import reworded

# The policy name of findings that no policy made.
ENGINE = "traingate"
# A denial with this reason has the code 429, on which kubectl and controllers try again by themselves.
TRY_AGAIN = "TooManyRequests"


class Outcome(enum.Enum):
    """What happened, whatever is then done about it."""

    VIOLATION = "a rule does not hold"
    ERROR = "an expression failed"
    TIMEOUT = "the review ran out of time"
    FAILED_READ = "the cluster did not answer"
    MALFORMED = "a field has a type that no rule could be run on"
    TOO_LARGE = "the object, or what it becomes, is over a limit, so no rule was run"
    CUT_SHORT = "a rule found so much that it was not run on its remaining items"


ABOUT_THE_OBJECT = (Outcome.VIOLATION, Outcome.ERROR)
# These say nothing about the object, and a review that has one may have missed findings.
INCONCLUSIVE = (Outcome.TIMEOUT, Outcome.FAILED_READ)


class Finding(NamedTuple):
    policy: str
    rule: str
    action: str
    # Unless it is a `text.Message`, a caller who is not authenticated is told only which rule was broken.
    message: str
    # The field that it is about. It is empty for the object as a whole.
    path: Path = ()
    # A rule's `fieldPath` may give any text, which is shown as it is. `path` is then as much of it as reads as a path.
    spelling: str = ""
    # The HTTP reason of a denial.
    reason: str = "Forbidden"
    binding: str = ""
    # Whether it also goes to the audit log, whatever its action.
    audited: bool = False
    outcome: Outcome = Outcome.VIOLATION
    # The names that tell the item of a rule's `forEach` from the others.
    item: tuple[object, ...] = ()
    # What the rule reads.
    inputs: RuleInputs = RuleInputs()
    # Whether a policy made it. No exception covers traingate's own findings, whatever a policy is called.
    is_from_policy: bool = False
    format: Format = Format.POLICY
    # False if the field may tell something that the caller did not send.
    is_field_public: bool = True
    # The namespace of the NamespacedPolicy that made it.
    policy_namespace: str = ""
    # The key that the rule read and did not find, if that is why it could not be evaluated.
    missing_key: str | None = None
    # If the field is a script of several lines, the line in it, counted from 1.
    line_in_field: int = 0
    # The day on which a Kyverno exception expired that would have lifted the policy.
    exception_expired_on: datetime.date | None = None

    @property
    def field(self) -> str | None:
        """The path as it is shown."""
        return self.spelling or format_path(self.path) or None

    @property
    def label(self) -> str:
        return f"[{self.policy}, binding {self.binding}]" if self.binding else f"[{self.policy}/{self.rule}]"

    def describe(self) -> str:
        """With its field, unless the message has it already."""
        return self.message if not self.field or self.field in self.message else f"{self.field}: {self.message}"

    def at(self, path: Path) -> "Finding":
        """The finding at another field.

        A rule's message is text of its author's making, and may have `item.path` in it. It then gets the new field.
        """
        moved = self._replace(path=path, spelling="")
        # A path of one step, such as `spec`, is more likely to be a word of the sentence.
        if len(self.path) > 1 and (old := self.field) and old in self.message and (new := moved.field):
            quoted = re.compile(rf"(?<![\w.]){re.escape(old)}(?!\w)")
            return moved._replace(message=reworded(self.message, lambda text: quoted.sub(lambda _: new, text)))
        return moved


class Verdict(NamedTuple):
    findings: list[Finding]
    # Why, for each thing that could not be evaluated.
    unchecked: list[str]
    # The object after mutation.
    object: Json | None
    # The exceptions that set findings aside.
    exceptions: list[PolicyException]
    # Values of policies' auditAnnotations, by policy and key.
    annotations: dict[tuple[str, str], list[str]]
    # How many policies ran.
    evaluated: int

    @property
    def allowed(self) -> bool:
        return all(finding.action != DENY for finding in self.findings)
