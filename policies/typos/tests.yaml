fixtures:
  - &job
    apiVersion: jobset.x-k8s.io/v1alpha2
    kind: JobSet
    metadata: {name: llm, namespace: ml}
    spec:
      replicatedJobs:
        - name: workers
          template:
            spec:
              template:
                spec:
                  containers: [{name: train, image: "trainer:1"}]
  - &cron-job
    apiVersion: batch/v1
    kind: CronJob
    metadata: {name: nightly, namespace: ml}
    spec:
      schedule: "@daily"
      jobTemplate:
        spec:
          template:
            spec:
              restartPolicy: Never
              containers: [{name: train, image: "trainer:1"}]
cases:
  - name: keys that stand where they are read, and those that programs write
    object: *job
    set:
      metadata.labels: {kueue.x-k8s.io/queue-name: gpus, kueue.x-k8s.io/managed: "true", app: llm}
      metadata.annotations:
        traingate.dev/preemption: prevent
        traingate.dev/reviewed-by: ada
        alpha.jobset.sigs.k8s.io/exclusive-topology: rack
        provreq.kueue.x-k8s.io/maxRunDurationSeconds: "600"
        kueue.example.com/queue: other
      spec.replicatedJobs[0].template.spec.template.metadata:
        labels:
          kueue.x-k8s.io/queue-name: gpus
          kueue.x-k8s.io/podset: workers
          kueue.x-k8s.io/local-queue-name: gpus
          jobset.sigs.k8s.io/jobset-name: llm
        annotations: {kueue.x-k8s.io/podset-preferred-topology: rack, kueue.x-k8s.io/workload: jobset-llm}

  - name: a misspelt annotation of traingate's
    object: *job
    set:
      metadata.annotations: {traingate.dev/premption: prevent}
    findings:
      - rule: key
        action: Warn
        field: metadata.annotations["traingate.dev/premption"]
        message: traingate does not know traingate.dev/premption, and ignores it; did you mean 'traingate.dev/preemption'?

  - name: one that an update adds
    object: *job
    set:
      metadata.annotations: {traingate.io/preemption: prevent}
    oldObject: *job
    findings: [{rule: key, action: Warn}]

  - name: other ways to miss Kueue's label
    object: *job
    set:
      metadata.labels:
        kueue.x-k8s.io/queue: a
        kueue.x-k8s.io/queueName: a
        kueue.k8s.io/queue-name: a
        kueue.sigs.k8s.io/queue_name: a
        kueu.x-k8s.io/queue-name: a
    findings: [&key {rule: key, action: Warn}, *key, *key, *key, *key]

  - name: a topology on the JobSet
    object: *job
    set:
      metadata.annotations: {kueue.x-k8s.io/podset-required-topology: rack}
    findings:
      - rule: place
        action: Warn
        message: >-
          Kueue reads kueue.x-k8s.io/podset-required-topology only in the metadata.annotations of a pod template; move it there

  - name: an annotation for a label, a label for an annotation, and a mode on the Job template
    object: *job
    set:
      metadata.annotations: {kueue.x-k8s.io/queue-name: gpus}
      metadata.labels: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}
      spec.replicatedJobs[0].template.metadata.annotations: {traingate.dev/preemption: prevent}
    findings: [&place {rule: place, action: Warn}, *place, *place]

  - name: a CronJob is queued by its Job template
    config: {workloadKinds: [CronJob]}
    object: *cron-job
    set:
      metadata.labels: {kueue.x-k8s.io/queue-name: gpus}
    findings:
      - rule: place
        action: Warn
        message: Kueue reads kueue.x-k8s.io/queue-name only in the CronJob's spec.jobTemplate.metadata.labels; move it there

  - name: a misspelt scheduler
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.schedulerName: volcanno
    findings:
      - rule: scheduler
        action: Warn
        message: unless a scheduler is named "volcanno", the pods stay Pending with no event; did you mean 'volcano'?

  - name: a second scheduler, rare devices, and amounts that are meant
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.schedulerName: default-scheduler2
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources:
        requests: {cpu: 500m, memory: "1", ephemeral-storage: "0"}
        limits: {nvidia.com/vgpu: 1, memory: 1288490188800m, ephemeral-storage: 10000000000}

  - name: GPUs in the plural
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources.limits: {nvidia.com/gpus: 8}
    findings:
      - rule: resource
        action: Warn
        message: no node offers nvidia.com/gpus, so the pods stay Pending; did you mean 'nvidia.com/gpu'?

  - name: a memory limit in thousandths of a byte is certain
    config: {cannotStart: Deny}
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources.limits: {memory: 512m}
    findings:
      - {rule: unit, action: Deny, message: "memory is 0.512 bytes, since m means thousandths; did you mean '512Mi'?"}

  - name: other amounts that have lost their unit, or have the wrong one
    config: {cannotStart: Deny}
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources.requests: {memory: 64, cpu: 500M}
      spec.replicatedJobs[0].template.spec.template.spec.volumes: [{name: shm, emptyDir: {sizeLimit: "16"}}]
    findings: [&unit {rule: unit, action: Warn}, *unit, *unit]
