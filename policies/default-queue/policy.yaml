apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata: {name: default-queue}
spec:
  description: >-
    Puts a job that names no Kueue queue in the LocalQueue `name`, suspended. If `namespaceAnnotation` is set, a
    Namespace's annotation with that key names the queue instead. An empty name leaves the job alone.
  kinds: ["*"]
  enabled: false
  params: {name: default, namespaceAnnotation: ""}
  matchConditions: [{name: submitted, expression: "workload.controller != 'trainer'"}]
  variables:
    - name: queue
      expression: >-
        params.namespaceAnnotation == '' ? params.name :
          namespaceObject.metadata.?annotations[?params.namespaceAnnotation].orValue(params.name)
  mutations:
    - name: label
      forEach: workload.queueLabels.filter(label, label.name == '' && variables.queue != '')
      jsonPatch: "[JSONPatch{op: 'add', path: item.pointer, value: variables.queue}]"
