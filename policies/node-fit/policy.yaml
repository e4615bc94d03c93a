apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: node-fit
spec:
  description: >-
    Warns if the job would not fit even on empty nodes: no node could hold one of its pods, the nodes could not hold all
    the pods that must run together, or Kueue could not place them in its topology. The warning gives the most that
    would fit. It looks at the Nodes that exist and at `nodes.shapes` in Config.
  kinds: ["*"]
  validations:
    - {name: selector, report: workload.obstacles.nodeFit.selector, action: Warn}
    - {name: pod, report: workload.obstacles.nodeFit.pod, action: Warn}
    - {name: gang, report: workload.obstacles.nodeFit.gang, action: Warn}
    - {name: topology, report: workload.obstacles.nodeFit.topology, action: Warn}
