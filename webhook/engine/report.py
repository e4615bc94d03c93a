"""What a stage found. Each stage fills a report of its own and returns it."""

from webhook.cel import BudgetExceeded, EvalError, NoSuchKey
from webhook.cluster.interface import AnswerTooLarge, Forbidden, ReadFailed, Unknown
from webhook.deadline import OutOfTime
from webhook.engine.verdict import ENGINE, Finding, Outcome
from webhook.policy.model import AUDIT, DENY, weaker
from webhook.policy.ruleset import BoundPolicy
from webhook.text import Message, private, public

# All that can keep an expression from giving its value.
FAILURES = (EvalError, BudgetExceeded, OutOfTime)
# These are no fault of the expression.
_NOT_ANSWERED = (ReadFailed, AnswerTooLarge, OutOfTime)


def message_of(error: Exception) -> str:
    """An error may quote any value that an expression read, and the API server's words may name anything."""
    if error.args and isinstance(error.args[0], Message):
        return error.args[0]
    if isinstance(error, Unknown | Forbidden | AnswerTooLarge | BudgetExceeded | OutOfTime):
        return public(str(error))
    if isinstance(error, ReadFailed):
        return private(str(error), "the API server did not answer traingate, or refused it")
    return private(str(error), "an error that `traingate check --live` shows")


def failed_read(error: ReadFailed) -> Finding:
    """For a read that is the engine's own, and no policy's."""
    return Finding(ENGINE, "read", DENY, message_of(error) + public("; try again"), outcome=Outcome.FAILED_READ)


def finding_of(bound: BoundPolicy, rule: str, action: str, message: str) -> Finding:
    policy = bound.policy
    return Finding(
        policy.name,
        rule,
        weaker(action, bound.strongest_action),
        message,
        reason="Invalid" if policy.format.is_kubernetes_style else "Forbidden",
        binding=policy.binding,
        audited=AUDIT in policy.actions,
        is_from_policy=True,
        format=policy.format,
        policy_namespace=policy.namespace,
    )


class Report:
    __slots__ = ("annotations", "evaluated", "findings", "unchecked")

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        # The names of the policies that could not be evaluated in full, by the reason why.
        self.unchecked: dict[str, list[str]] = {}
        # The values of auditAnnotations, by policy and key.
        self.annotations: dict[tuple[str, str], list[str]] = {}
        # How many policies ran.
        self.evaluated = 0

    def extend(self, other: "Report") -> None:
        self.findings += other.findings
        self.evaluated += other.evaluated
        for reason, policies in other.unchecked.items():
            self.add_unchecked(reason, *policies)
        for key, values in other.annotations.items():
            self.annotations[key] = list(dict.fromkeys(self.annotations.get(key, []) + values))

    def add_unchecked(self, reason: str, *policies: str) -> None:
        self.unchecked[reason] = list(dict.fromkeys([*self.unchecked.get(reason, ()), *policies]))

    def add_failure(self, bound: BoundPolicy, rule: str, action: str, error: Exception, source: str = "") -> None:
        if finding := self.failure(bound, rule, action, error, source):
            self.findings.append(finding)

    def failure(self, bound: BoundPolicy, rule: str, action: str, error: Exception, source: str = "") -> Finding | None:
        """The finding that an error in a rule comes to. If it comes to none, the rule is noted as unchecked."""
        policy = bound.policy
        # The API server enforces its own policy in any case, so that we could not run it early is no reason to deny.
        if isinstance(error, Unknown) or (policy.is_api_servers and isinstance(error, _NOT_ANSWERED)):
            self.add_unchecked(message_of(error), policy.name)
            return None
        if policy.ignores_errors:
            # The API server says nothing when it ignores an error in the expression of one of its policies.
            if isinstance(error, _NOT_ANSWERED) or not policy.format.is_kubernetes_own:
                self.add_unchecked(message_of(error) + public(" (failurePolicy is Ignore)"), policy.name)
            return None
        if isinstance(error, ReadFailed):
            message = message_of(error) + public("" if isinstance(error, Forbidden) else "; try again")
            return finding_of(bound, "read", action, message)._replace(outcome=Outcome.FAILED_READ)
        if isinstance(error, OutOfTime):
            return finding_of(bound, "timeout", action, str(error))._replace(outcome=Outcome.TIMEOUT)
        if source and policy.format.is_kubernetes_style:
            message = public(f"expression '{source.strip()}' resulted in error: ") + message_of(error)
        else:
            message = public("could not be evaluated: ") + message_of(error)
        missing_key = error.key if isinstance(error, NoSuchKey) else None
        return finding_of(bound, rule, action, message)._replace(outcome=Outcome.ERROR, missing_key=missing_key)

    def add_missing_namespace(self, bound: BoundPolicy) -> None:
        self.add_unchecked("it is cluster-scoped, so its pods have no namespace until it is used", bound.policy.name)

    def add_missing_runtime(self, bound: BoundPolicy, action: str, problem: EvalError) -> None:
        """A template that does not exist is for one rule to report. It leaves all the others unchecked."""
        if isinstance(problem, ReadFailed):
            self.add_failure(bound, "read", action, problem)
        else:
            self.add_unchecked(message_of(problem), bound.policy.name)
