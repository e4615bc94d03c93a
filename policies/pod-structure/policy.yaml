apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: pod-structure
spec:
  description: >-
    What the API server would refuse in the Jobs and Pods that a job becomes, said before it is admitted: a mount with
    no volume, a GPU request with no limit, a probe with no handler, an Indexed Job with no completions. What only
    recent releases of Kubernetes refuse is a warning, as is what the kubelet cannot start.
  kinds: ["*"]
  restatesCRDRules: true
  validations:
    - {name: job, report: workload.obstacles.podStructure.job}
    - {name: pod, report: workload.obstacles.podStructure.pod}
    - {name: recent, report: workload.obstacles.podStructure.recent, action: Warn}
    - {name: kubelet, report: workload.obstacles.podStructure.kubelet, action: Warn}
