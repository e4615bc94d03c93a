apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: typos
spec:
  description: >-
    Warns of a label, annotation, scheduler, resource or unit that looks like a typo for a well-known one, and of a
    label or annotation in a place where nothing reads it. Kubernetes accepts all of these without a warning.
  kinds: ["*"]
  validations:
    - {name: key, report: workload.obstacles.typos.key, action: Warn}
    - {name: place, report: workload.obstacles.typos.place, action: Warn}
    - {name: scheduler, report: workload.obstacles.typos.scheduler, action: Warn}
    - {name: resource, report: workload.obstacles.typos.resource, action: Warn}
    - {name: unit, report: workload.obstacles.typos.unit, action: Warn}
