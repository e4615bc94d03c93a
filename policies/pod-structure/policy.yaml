apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: pod-structure
spec:
  description: >-
    Denies a job whose Jobs or Pods the API server would refuse: a mount with no volume, a GPU request with no limit, a
    probe with no handler, an Indexed Job with no completions. Warns of what only recent releases of Kubernetes refuse,
    and of pods that the kubelet cannot start.
  kinds: ["*"]
  restatesCRDRules: true
  validations:
    - {name: job, report: workload.obstacles.podStructure.job}
    - {name: pod, report: workload.obstacles.podStructure.pod}
    - {name: recent, report: workload.obstacles.podStructure.recent, action: Warn}
    - {name: kubelet, report: workload.obstacles.podStructure.kubelet, action: Warn}
