apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata: {name: gpu-cap}
spec:
  description: >-
    A job may ask for at most `maximum` GPUs in all. Set that for a namespace with an override in Config, or name in
    `namespaceAnnotation` an annotation of the Namespace that does. A job that is over the cap may shrink, but not grow.
    Claimed GPUs count, and a claim that cannot be counted leaves the job unchecked.
  kinds: ["*"]
  enabled: false
  params: {maximum: 64, namespaceAnnotation: ""}
  matchConditions: [{name: is-a-job, expression: "!workload.isTemplate"}]
  variables:
    - name: cap
      expression: >-
        params.namespaceAnnotation == '' || workload.gpus == 0 ? params.maximum :
          int(namespaceObject.metadata.?annotations[?params.namespaceAnnotation].orValue(params.maximum))
  validations:
    - name: total
      expression: workload.gpus <= variables.cap || (oldWorkload != null && workload.gpus <= oldWorkload.gpus)
      message: this job asks for more GPUs in all than the namespace allows; ask for fewer
      messageExpression: "'this job asks for %s GPUs in all; ask for at most %s'.format([workload.gpus, variables.cap])"
