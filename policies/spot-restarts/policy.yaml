apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata: {name: spot-restarts}
spec:
  description: >-
    If a pod can land on a spot node and the JobSet has no failure policy, lets the JobSet restart `maxRestarts` times,
    so that losing a node does not end the job. Any other failure is then retried as often.
  kinds: [JobSet, TrainJob]
  enabled: false
  params: {maxRestarts: 10}
  mutations:
    - name: restarts
      defaults: >-
        has(workload.jobSet.failurePolicy) || !workload.pods.exists(pod, pod.maySpot) ? {} :
          {'spec': {'failurePolicy': {'maxRestarts': params.maxRestarts}}}
