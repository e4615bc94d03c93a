"""What a caller who is not authenticated is told of each obstacle.

A finder marks the parts of a message that quote only the pods and the cluster as a whole. But the pods themselves may
have values that the caller did not send: those of a runtime, or the defaults of a LimitRange. So the finder runs again
without these, and a message is told as far as it comes out the same.
"""

from collections.abc import Sequence

from webhook.kube.errors import CannotJudge
from webhook.preflight.environment import Environment
from webhook.preflight.finders import FINDERS
from webhook.preflight.model import Obstacle
from webhook.text import Message, public_form
from webhook.trainjob.model import TrainJob
from webhook.workload.model import Workload

_SEE_EXPLAIN = "; `traingate explain` says more"
_CLAUSE_BREAK = "; "


def public_messages(
    finder: str, obstacles: Sequence[Obstacle], sent: Workload | None, environment: Environment
) -> list[str]:
    """One for each obstacle. `sent` is None if they are those of an object that is only made from what was sent."""
    known = _said_without_the_cluster(finder, obstacles, sent, environment) if obstacles and sent else set()
    return [_public_message(obstacle, known, FINDERS[finder].causes[obstacle.cause]) for obstacle in obstacles]


def _said_without_the_cluster(
    finder: str, obstacles: Sequence[Obstacle], sent: Workload, environment: Environment
) -> set[str]:
    hidden = FINDERS[finder].applies_to_pods
    alone = sent.with_runtime(None) if isinstance(sent, TrainJob) and sent.runtime else sent
    is_changed = alone is not sent or bool(environment.predictions)
    if is_changed or any(environment.reads.inventory.objects(k, environment.namespace) for k in hidden):
        without_hidden = environment._replace(reads=environment.reads.hiding(hidden), predictions={})
        try:
            obstacles = FINDERS[finder].obstacles(alone, without_hidden)
        # The wording must have no say in the verdict.
        except CannotJudge:
            return set()
    return {start for obstacle in obstacles for start in _starts(public_form(obstacle.message))}


def _starts(text: str) -> list[str]:
    """The text up to the end of each of its clauses. The longest comes first."""
    clauses = text.split(_CLAUSE_BREAK)
    return [_CLAUSE_BREAK.join(clauses[:count]) for count in range(len(clauses), 0, -1)]


def _public_message(obstacle: Obstacle, known: set[str], summary: str) -> str:
    message = obstacle.message
    if not isinstance(message, Message):
        return summary + _SEE_EXPLAIN
    told = next((start for start in _starts(message.public) if start in known), "")
    is_enough = told == message.public and (not message.is_partial or told.endswith("?"))
    return told if is_enough else (told or summary) + _SEE_EXPLAIN
