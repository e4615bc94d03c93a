"""The labels and annotations that mean something to traingate, Kueue and the controllers, and where each is read."""

import enum
import functools
import re
from typing import NamedTuple

from webhook.text import is_one_slip, nearest

LABELS, ANNOTATIONS = "labels", "annotations"


class Place(enum.Enum):
    """Whose metadata a key stands in."""

    OBJECT = enum.auto()
    # What Kueue queues. That is the object itself, or the Job template of a CronJob.
    QUEUED = enum.auto()
    JOB_TEMPLATE = enum.auto()
    POD_TEMPLATE = enum.auto()


class Key(NamedTuple):
    reader: str
    field: str
    # The first is where an author is told to put it.
    places: tuple[Place, ...]


def _keys(domain: str, names: str, key: Key) -> dict[str, Key]:
    return {f"{domain}/{name}": key for name in names.split()}


_KUEUE, _JOBSET = "kueue.x-k8s.io", "alpha.jobset.sigs.k8s.io"
_LWS = "leaderworkerset.sigs.k8s.io"
_TOPOLOGY = (
    "podset-required-topology podset-preferred-topology podset-unconstrained-topology podset-group-name "
    "podset-slice-required-topology podset-slice-required-topology-constraints podset-slice-size"
)
# Those that an author writes.
KEYS = {
    "traingate.dev/preemption": Key("traingate", ANNOTATIONS, (Place.OBJECT, Place.QUEUED, Place.POD_TEMPLATE)),
    **_keys("traingate.dev", "immutable owner", Key("traingate", ANNOTATIONS, tuple(Place))),
    **_keys(_KUEUE, "queue-name priority-class max-exec-time-seconds", Key("Kueue", LABELS, (Place.QUEUED,))),
    **_keys(
        _KUEUE,
        "job-min-parallelism job-completions-equal-parallelism elastic-job",
        Key("Kueue", ANNOTATIONS, (Place.QUEUED,)),
    ),
    **_keys(_KUEUE, _TOPOLOGY, Key("Kueue", ANNOTATIONS, (Place.POD_TEMPLATE,))),
    **_keys(
        _JOBSET, "exclusive-topology node-selector", Key("JobSet", ANNOTATIONS, (Place.OBJECT, Place.JOB_TEMPLATE))
    ),
    **_keys(
        _LWS, "exclusive-topology subgroup-exclusive-topology", Key("LeaderWorkerSet", ANNOTATIONS, (Place.OBJECT,))
    ),
}
# Programs write these, and each is close to one of those above.
_WRITTEN_BY_PROGRAMS = frozenset(
    {f"{_KUEUE}/{name}" for name in ("podset", "topology", "local-queue-name", "cluster-queue-name", "priority-boost")}
    | {f"{_LWS}/{name}" for name in ("name", "size", "subgroup-size")}
)
# A word by which a domain shows whose it is meant to be, even if the rest of it is wrong.
_WORDS = {"traingate": "traingate.dev", "kueue": _KUEUE, "jobset": _JOBSET, "leaderworkerset": _LWS}
_CUTOFF = 0.85


def _letters(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


@functools.lru_cache(maxsize=1024)
def probably_meant(key: str) -> str | None:
    """The key that an unknown one is a slip from. A newer release may have keys of its own, so it must be close."""
    written_domain, _, name = key.rpartition("/")
    if key in KEYS or key in _WRITTEN_BY_PROGRAMS or not (domain := _meant_domain(written_domain.lower())):
        return None
    known = {each.partition("/")[2]: each for each in KEYS if each.startswith(f"{domain}/")}
    by_letters = {_letters(each): whole for each, whole in known.items()}
    slips = (whole for letters, whole in by_letters.items() if is_one_slip(_letters(name), letters))
    # One with a word left out, as in `queue` or `required-topology`.
    shortened = [whole for each, whole in known.items() if name in (each.partition("-")[2], each.rpartition("-")[0])]
    if close := by_letters.get(_letters(name)) or next(slips, None):
        return close
    if not name or len(shortened) == 1:
        return shortened[0] if name else None
    return known.get(nearest(name, known, _CUTOFF) or "") if written_domain == domain else None


def _meant_domain(domain: str) -> str | None:
    """Under a domain such as provreq.kueue.x-k8s.io or kueue.example.com, someone else chooses the names."""
    words = domain.split(".")
    is_generic = all(
        word in ("alpha", "sigs", "x-k8s", "k8s", "kubernetes", "io", "dev", "sh", *_WORDS) for word in words
    )
    for word, meant in _WORDS.items():
        if is_one_slip(domain, meant) or (is_generic and word in words):
            return meant
    return None
