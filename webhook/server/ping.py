"""The dry run with which `traingate doctor` learns whether an API server reaches a webhook.

Under failurePolicy Ignore, a webhook that admits a write looks the same as one that is never reached. Only a denial
comes back to the writer, and no object is denied under every configuration, so a dry run can ask for one.
"""

from webhook.engine import Finding, Request, Verdict
from webhook.engine.verdict import ENGINE
from webhook.paths import Path, lookup
from webhook.policy.model import DENY
from webhook.text import public

# Its value is the phase that is to answer: mutate or validate.
ANNOTATION: Path = ("metadata", "annotations", "traingate.dev/ping")
REPLY = Finding(ENGINE, "ping", DENY, public("this dry run asked to be denied, to show that it reached traingate"))


# A replica also says which files it has loaded: in its reply, and to a GET of this path.
DIGEST_PATH = "/configz"
_DIGEST = "; its rules have the digest "


def digest_in(refusal: str) -> str:
    """Empty if the replica is of a release that does not say."""
    return refusal.partition(_DIGEST)[2].strip()


def reply(phase: str, request: Request, digest: str) -> Verdict | None:
    """None unless the request is a ping for this phase. A real write never is, so the annotation cannot trap a job."""
    is_dry_run = lookup(request.original, ("dryRun",)) is True
    if not is_dry_run or lookup(request.object, ANNOTATION) != phase:
        return None
    finding = REPLY._replace(message=REPLY.message + public(_DIGEST + digest))
    return Verdict([finding], unchecked=[], object=request.object, exceptions=[], annotations={}, evaluated=0)
