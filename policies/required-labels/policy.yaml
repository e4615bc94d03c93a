apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata: {name: required-labels}
spec:
  description: >-
    What a user submits must have each label in `labels`, with a value that the regular expression beside it matches in
    full. Runtimes, and what a controller makes to run a job, need none.
  kinds: ["*"]
  enabled: false
  params: {labels: {team: .+}}
  matchConditions:
    - name: submitted
      expression: "!workload.isTemplate && workload.parent == null && workload.controller != 'trainer'"
  validations:
    - name: label
      forEach: params.labels.map(key, key).sort()
      expression: >-
        object.metadata.?labels[?item].optMap(value, value.matches('^(?:' + params.labels[item] + ')$')).orValue(false)
      fieldPath: "'metadata.labels[%s]'.format([strings.quote(item)])"
      messageExpression: "'set the label %s to a value that matches %s'.format([item, params.labels[item]])"
