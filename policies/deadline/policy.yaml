apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: deadline
spec:
  description: >-
    Every activeDeadlineSeconds, of a TrainJob, a Job or a pod, must be at least 1, and at most `maximumSeconds` if that
    is set.
  params:
    maximumSeconds: null
  variables:
    - name: deadlines
      expression: >-
        (workload.kind == 'TrainJob' && has(object.spec.activeDeadlineSeconds) ?
          [{'seconds': object.spec.activeDeadlineSeconds, 'path': 'spec.activeDeadlineSeconds'}] : []) +
        workload.jobs.map(job, has(job.spec.template.spec.activeDeadlineSeconds), {
          'job': job.name,
          'seconds': job.spec.template.spec.activeDeadlineSeconds,
          'path': job.path + '.template.spec.activeDeadlineSeconds'}) +
        workload.pods.map(pod, has(pod.spec.activeDeadlineSeconds), {
          'job': pod.job,
          'name': 'pod',
          'seconds': pod.spec.activeDeadlineSeconds,
          'path': pod.path + '.spec.activeDeadlineSeconds'})
  validations:
    - name: positive
      forEach: variables.deadlines
      expression: item.seconds >= 1
      messageExpression: "'a deadline of %s seconds leaves no time to run; use 1 or more'.format([item.seconds])"
    - name: maximum
      forEach: variables.deadlines
      expression: params.maximumSeconds == null || item.seconds <= params.maximumSeconds
      messageExpression: >-
        'a deadline of %s seconds is above the maximum of %s; lower it'.format([item.seconds, params.maximumSeconds])
