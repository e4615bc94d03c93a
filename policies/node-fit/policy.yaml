apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: node-fit
spec:
  description: >-
    Warns if no node could hold one of the job's pods, the nodes could not hold all that need each other, or Kueue could
    not place them in its topology, even when empty, and gives the most that would fit. It looks at the Nodes that exist
    and at `nodes.shapes` in Config.
  kinds: ["*"]
  validations:
    - {name: selector, report: workload.obstacles.nodeFit.selector, action: Warn}
    - {name: pod, report: workload.obstacles.nodeFit.pod, action: Warn}
    - {name: gang, report: workload.obstacles.nodeFit.gang, action: Warn}
    - {name: topology, report: workload.obstacles.nodeFit.topology, action: Warn}
