apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: references
spec:
  description: >-
    Warns if the job's pods need a ServiceAccount, a class, a claim or its template, a ConfigMap, a Secret or a key that
    does not exist, and gives the nearest name that does. Also warns of a claim that several pods cannot share.
  kinds: ["*"]
  validations:
    - {name: service-account, report: workload.obstacles.references.serviceAccount, action: Warn}
    - {name: priority-class, report: workload.obstacles.references.priorityClass, action: Warn}
    - {name: runtime-class, report: workload.obstacles.references.runtimeClass, action: Warn}
    - {name: storage-class, report: workload.obstacles.references.storageClass, action: Warn}
    - {name: device-class, report: workload.obstacles.references.deviceClass, action: Warn}
    - {name: resource-claim-template, report: workload.obstacles.references.resourceClaimTemplate, action: Warn}
    - {name: claim, report: workload.obstacles.references.claim, action: Warn}
    - {name: shared-claim, report: workload.obstacles.references.sharedClaim, action: Warn}
    - {name: config-map, report: workload.obstacles.references.configMap, action: Warn}
    - {name: secret, report: workload.obstacles.references.secret, action: Warn}
    - {name: key, report: workload.obstacles.references.key, action: Warn}
