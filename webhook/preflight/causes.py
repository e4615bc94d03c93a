"""The causes that each policy reports. They stand apart from the code that looks for them, which loads later."""

import enum


class AdmissionCause(enum.StrEnum):
    POD_SECURITY = "podSecurity"
    LIMIT_RANGE = "limitRange"
    QUOTA = "quota"
    QUOTA_TOTAL = "quotaTotal"
    RUNTIME_CLASS = "runtimeClass"
    PRIORITY = "priority"


class ReferenceCause(enum.StrEnum):
    SERVICE_ACCOUNT = "serviceAccount"
    PRIORITY_CLASS = "priorityClass"
    RUNTIME_CLASS = "runtimeClass"
    CLAIM = "claim"
    SHARED_CLAIM = "sharedClaim"
    CONFIG_MAP = "configMap"
    SECRET = "secret"
    KEY = "key"


class StructureCause(enum.StrEnum):
    JOB = "job"
    POD = "pod"
    # Only recent releases of Kubernetes refuse it.
    RECENT = "recent"


class QueueCause(enum.StrEnum):
    LOCAL_QUEUE = "localQueue"
    CLUSTER_QUEUE = "clusterQueue"
    WORKLOAD = "workload"
    COVERAGE = "coverage"
    FLAVOR = "flavor"
    QUOTA = "quota"
    SPOT_MODE = "spotMode"


class NodeCause(enum.StrEnum):
    SELECTOR = "selector"
    POD = "pod"
    GANG = "gang"
