apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: queue
spec:
  description: >-
    Warns of a job that Kueue would never admit, even with every queue empty, or only to a flavor that contradicts its
    preemption mode. It says nothing of a job that merely has to wait its turn.
  kinds: ["*"]
  validations:
    - {name: local-queue, report: workload.obstacles.queue.localQueue, action: Warn}
    - {name: cluster-queue, report: workload.obstacles.queue.clusterQueue, action: Warn}
    - {name: workload, report: workload.obstacles.queue.workload, action: Warn}
    - {name: devices, report: workload.obstacles.queue.devices, action: Warn}
    - {name: coverage, report: workload.obstacles.queue.coverage, action: Warn}
    - {name: flavor, report: workload.obstacles.queue.flavor, action: Warn}
    - {name: quota, report: workload.obstacles.queue.quota, action: Warn}
    - {name: spot-mode, report: workload.obstacles.queue.spotMode, action: Warn}
