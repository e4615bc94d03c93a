"""The finder behind each policy."""

from webhook.preflight.admission.finder import FINDER as POD_ADMISSION
from webhook.preflight.launch.finder import FINDER as LAUNCH
from webhook.preflight.nodes.finder import FINDER as NODE_FIT
from webhook.preflight.queue.finder import FINDER as QUEUE
from webhook.preflight.references import FINDER as REFERENCES
from webhook.preflight.structure.finder import FINDER as POD_STRUCTURE
from webhook.preflight.typos.finder import FINDER as TYPOS

# Each key is a field of `workload.obstacles`.
FINDERS = {
    "podStructure": POD_STRUCTURE,
    "podAdmission": POD_ADMISSION,
    "queue": QUEUE,
    "nodeFit": NODE_FIT,
    "references": REFERENCES,
    "typos": TYPOS,
    "launch": LAUNCH,
}
