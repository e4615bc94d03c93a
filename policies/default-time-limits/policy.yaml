apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata: {name: default-time-limits}
spec:
  description: >-
    Gives a JobSet that has no TTL one of `ttlSeconds`. Gives a TrainJob, or each Job of a JobSet, a deadline of
    `deadlineSeconds`, unless the object or its runtime has a deadline anywhere. 0 switches either off. A TrainJob's
    JobSet gets no TTL, because Trainer would run a failed job again once that was gone.
  kinds: [JobSet, TrainJob]
  enabled: false
  params: {ttlSeconds: 604800, deadlineSeconds: 1209600}
  matchConditions: [{name: submitted, expression: "workload.parent == null && workload.controller != 'trainer'"}]
  variables:
    - {name: lacksDeadline, expression: params.deadlineSeconds > 0 && size(workload.deadlines) == 0}
    - {name: deadline, expression: "{'spec': {'activeDeadlineSeconds': params.deadlineSeconds}}"}
  mutations:
    - name: ttl
      defaults: >-
        workload.usesTemplate || params.ttlSeconds <= 0 ? {} : {'spec': {'ttlSecondsAfterFinished': params.ttlSeconds}}
    - {name: trainjob-deadline, defaults: "workload.usesTemplate && variables.lacksDeadline ? variables.deadline : {}"}
    - name: job-deadline
      forEach: "!workload.usesTemplate && variables.lacksDeadline ? workload.jobs : []"
      defaults: "{'template': variables.deadline}"
