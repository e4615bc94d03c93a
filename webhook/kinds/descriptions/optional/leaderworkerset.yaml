apiVersion: traingate.dev/v1alpha1
kind: WorkloadKind
metadata:
  name: leaderworkersets.leaderworkerset.x-k8s.io
spec:
  group: leaderworkerset.x-k8s.io
  versions: [v1]
  kind: LeaderWorkerSet
  plural: leaderworkersets
  scope: Namespaced
  podSetNoun: pod template

  # There are `replicas` groups of `size` pods, the leader included. Each group is queued and starts by itself.
  podSets:
    - each: spec.leaderWorkerTemplate.leaderTemplate
      name: "'leader'"
      count: object.spec.?replicas.orValue(1)
      leastCount: "1"
      gang: {needEachOther: "true"}
    # Without a leader's template, this one serves for both.
    - each: spec.leaderWorkerTemplate.workerTemplate
      name: "has(object.spec.leaderWorkerTemplate.leaderTemplate) ? 'worker' : 'main'"
      count: >-
        object.spec.?replicas.orValue(1) * (object.spec.leaderWorkerTemplate.?size.orValue(1) -
          (has(object.spec.leaderWorkerTemplate.leaderTemplate) ? 1 : 0))
      leastCount: >-
        object.spec.leaderWorkerTemplate.?size.orValue(1) -
          (has(object.spec.leaderWorkerTemplate.leaderTemplate) ? 1 : 0)
      gang: {needEachOther: "true"}
  pods:
    creator: system:serviceaccount:kube-system:statefulset-controller
    owner: {apiVersion: apps/v1, kind: StatefulSet, name: "{name}"}
  hasEditableTemplates: true
  claimTemplates:
    - {each: "spec.leaderWorkerTemplate.volumeClaimTemplates[*]", claimName: "{template}-{name}-0", isPerPod: true}

  # It has no suspend field, so scaling to zero is what stops it.
  scale: spec.replicas
  counts: [spec.replicas]
  # Kueue gates its pods, and writes nothing to it.
  kueue: {takes: "true"}

  types:
    spec.leaderWorkerTemplate.size: integer
