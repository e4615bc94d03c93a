config:
  workloadKinds: [PyTorchJob, TFJob, XGBoostJob, MPIJob, RayCluster, RayJob, LeaderWorkerSet]
fixtures:
  - &pytorch-role {replicas: 1, template: {spec: {containers: [{name: pytorch, image: "trainer:1"}]}}}
  - &tf-role {replicas: 1, template: {spec: {containers: [{name: tensorflow, image: "trainer:1"}]}}}
  - &template {spec: {containers: [{name: main, image: "trainer:1"}]}}
  - &pytorch
    apiVersion: kubeflow.org/v1
    kind: PyTorchJob
    metadata: {name: llm, namespace: ml}
    spec:
      pytorchReplicaSpecs: {Master: *pytorch-role, Worker: *pytorch-role}
  - &tf
    apiVersion: kubeflow.org/v1
    kind: TFJob
    metadata: {name: llm, namespace: ml}
    spec:
      tfReplicaSpecs: {Chief: *tf-role, worker: *tf-role}
  - &mpi
    apiVersion: kubeflow.org/v2beta1
    kind: MPIJob
    metadata: {name: llm, namespace: ml}
    spec:
      mpiReplicaSpecs:
        Launcher: {template: *template}
        Worker: {replicas: 2, template: *template}
  - &ray
    apiVersion: ray.io/v1
    kind: RayCluster
    metadata: {name: llm, namespace: ml}
    spec: &cluster
      headGroupSpec: {template: *template}
      workerGroupSpecs: [&group {groupName: gpu, replicas: 2, template: *template}]
  - &ray-job
    apiVersion: ray.io/v1
    kind: RayJob
    metadata: {name: llm, namespace: ml}
    spec: {entrypoint: python train.py, rayClusterSpec: *cluster}
  - &lws
    apiVersion: leaderworkerset.x-k8s.io/v1
    kind: LeaderWorkerSet
    metadata: {name: llm, namespace: ml}
    spec:
      leaderWorkerTemplate: {size: 4, workerTemplate: *template}
cases:
  - name: a sound PyTorchJob
    object: *pytorch

  - name: a sound TFJob, whose roles may be in any case
    object: *tf

  - name: a sound MPIJob
    object: *mpi

  - name: a sound RayCluster
    object: *ray

  - name: a sound RayJob
    object: *ray-job

  - name: a sound LeaderWorkerSet
    object: *lws

  - name: a name that just fits the tenth worker's Service
    object: *pytorch
    set:
      metadata.name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
      spec.pytorchReplicaSpecs.Worker.replicas: 10

  - name: one that does not fit the eleventh's
    object: *pytorch
    set:
      metadata.name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
      spec.pytorchReplicaSpecs.Worker.replicas: 11
    findings:
      - rule: name-length
        action: Deny
        field: metadata.name
        message: >-
          the operator needs the name "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa-worker-10" to have at most 63 characters; cut 1 from the name

  - name: an MPIJob's name counts with its last worker
    object: *mpi
    set:
      metadata.name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    findings:
      - {rule: name-length, action: Deny}

  - name: a RayJob's name has at most 47 characters
    object: *ray-job
    set:
      metadata.name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    findings:
      - {rule: name-length, action: Deny}

  - name: a RayCluster's may have 53
    object: *ray
    set:
      metadata.name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa

  - name: a name with a dot
    object: *mpi
    set:
      metadata.name: llama-3.1
    findings:
      - {rule: name-syntax, action: Deny}

  - name: the Training Operator's MPIJob may have one
    object: *mpi
    set:
      apiVersion: kubeflow.org/v1
      metadata.name: llama-3.1

  - name: no roles
    object: *pytorch
    set:
      spec.pytorchReplicaSpecs: null
    findings:
      - rule: roles
        action: Deny
        field: spec.pytorchReplicaSpecs
        message: >-
          the operator looks for the pods in spec.pytorchReplicaSpecs, and finds none; put them there, in a map with a role such as Worker

  - name: a role in lower case
    object: *pytorch
    set:
      spec.pytorchReplicaSpecs: {worker: *pytorch-role}
    findings:
      - rule: role-name
        action: Deny
        field: spec.pytorchReplicaSpecs.worker
        message: >-
          a PyTorchJob has no role "worker"; use Master or Worker

  - name: a role that the MPI Operator passes over
    object: *mpi
    set:
      spec.mpiReplicaSpecs.Worker: null
      spec.mpiReplicaSpecs.Workers: {replicas: 2, template: *template}
    findings:
      - rule: role-unknown
        action: Warn
        message: >-
          the operator makes no pods for the role "Workers"; use Launcher or Worker

  - name: no launcher
    object: *mpi
    set:
      spec.mpiReplicaSpecs.Launcher: null
    findings:
      - rule: role-missing
        action: Deny
        message: >-
          the operator refuses this MPIJob without the role Launcher; add it

  - name: an elastic job with no workers
    object: *pytorch
    set:
      spec.pytorchReplicaSpecs.Worker: null
      spec.elasticPolicy: {minReplicas: 1}
    findings:
      - {rule: role-missing, action: Deny}

  - name: a chief and a master
    object: *tf
    set:
      spec.tfReplicaSpecs.Master: *tf-role
    findings:
      - {rule: one-chief, action: Deny}

  - name: two masters
    object: *pytorch
    set:
      spec.pytorchReplicaSpecs.Master.replicas: 2
    findings:
      - rule: one-replica
        action: Deny
        message: >-
          the operator takes exactly one Master; set replicas to 1

  - name: the MPI Operator's workers have no replicas by default
    object: *mpi
    set:
      spec.mpiReplicaSpecs.Worker.replicas: null
    findings:
      - {rule: some-workers, action: Deny}

  - name: no container of the operator's name
    object: *pytorch
    set:
      spec.pytorchReplicaSpecs.Worker.template: *template
    findings:
      - rule: container
        action: Deny
        message: >-
          the operator needs a container named "pytorch" in each role; rename the one that trains

  - name: a restart policy that only the Training Operator has
    object: *mpi
    set:
      spec.mpiReplicaSpecs.Worker.restartPolicy: ExitCode
    findings:
      - {rule: restart-policy, action: Deny}

  - name: a restart policy in the template
    object: *pytorch
    set:
      spec.pytorchReplicaSpecs.Worker.template.spec.restartPolicy: Never
    findings:
      - {rule: restart-policy-ignored, action: Warn}

  - name: one that is the role's as well
    object: *pytorch
    set:
      spec.pytorchReplicaSpecs.Worker.template.spec.restartPolicy: OnFailure

  - name: a clean-up policy in lower case
    object: *mpi
    set:
      spec.runPolicy: {cleanPodPolicy: running}
    findings:
      - rule: run-policy
        action: Deny
        message: >-
          the operator refuses this value; use one of: None, Running, All

  - name: two numbers of processes
    object: *pytorch
    set:
      spec.nprocPerNode: "8"
      spec.elasticPolicy: {nProcPerNode: 8}
    findings:
      - {rule: processes-twice, action: Deny}

  - name: an elastic range that is upside down
    object: *pytorch
    set:
      spec.elasticPolicy: {minReplicas: 4, maxReplicas: 2}
    findings:
      - {rule: elastic-range, action: Warn}

  - name: a repeated group
    object: *ray-job
    set:
      spec.rayClusterSpec.workerGroupSpecs: [*group, *group]
    findings:
      - rule: group-name-repeated
        action: Deny
        field: spec.rayClusterSpec.workerGroupSpecs[1].groupName
        message: >-
          two worker groups are named "gpu", so KubeRay would delete the pods of each as those of the other; rename one

  - name: a group with an underscore
    object: *ray
    set:
      spec.workerGroupSpecs[0].groupName: big_gpu
    findings:
      - {rule: group-name, action: Warn}

  - name: bounds that are upside down
    object: *ray
    set:
      spec.workerGroupSpecs[0].minReplicas: 3
      spec.workerGroupSpecs[0].maxReplicas: 2
    findings:
      - {rule: group-bounds, action: Deny}

  - name: more replicas than the bound
    object: *ray
    set:
      spec.workerGroupSpecs[0].maxReplicas: 1
    findings:
      - rule: group-replicas
        action: Warn
        message: >-
          KubeRay runs only 1 of these 2 replicas; raise maxReplicas

  - name: a suspended group under the autoscaler
    object: *ray
    set:
      spec.enableInTreeAutoscaling: true
      spec.workerGroupSpecs[0].suspend: true
    findings:
      - {rule: group-suspended, action: Deny}

  - name: resources twice, and labels as a parameter
    object: *ray
    set:
      spec.workerGroupSpecs[0].resources: {GPU: "1"}
      spec.workerGroupSpecs[0].rayStartParams: {num-gpus: "1", labels: a=b}
    findings:
      - {rule: group-resources, action: Deny}
      - {rule: group-labels, action: Deny}

  - name: TPUs with no selectors
    object: *ray
    set:
      spec.enableInTreeAutoscaling: true
      spec.workerGroupSpecs[0].template.spec.containers[0].resources.limits: {google.com/tpu: 4}
    findings:
      - {rule: tpu-selectors, action: Warn}

  - name: the second autoscaler without autoscaling
    object: *ray
    set:
      spec.headGroupSpec.template.spec.containers[0].env: [{name: RAY_ENABLE_AUTOSCALER_V2, value: "1"}]
    findings:
      - rule: autoscaler-version
        action: Deny
        message: >-
          KubeRay refuses RAY_ENABLE_AUTOSCALER_V2 without enableInTreeAutoscaling; remove the variable

  - name: a group's timeout under the first autoscaler
    object: *ray
    set:
      spec.enableInTreeAutoscaling: true
      spec.workerGroupSpecs[0].idleTimeoutSeconds: 60
    findings:
      - {rule: idle-timeout, action: Deny}

  - name: pods that restart under the second
    object: *ray
    set:
      spec.enableInTreeAutoscaling: true
      spec.autoscalerOptions: {version: v2}
      spec.workerGroupSpecs[0].idleTimeoutSeconds: 60
      spec.headGroupSpec.template.spec.restartPolicy: Always
    findings:
      - {rule: ray-restart-policy, action: Deny}

  - name: fault tolerance in both ways
    object: *ray
    set:
      metadata.annotations: {ray.io/ft-enabled: "true"}
      spec.gcsFaultToleranceOptions: {redisAddress: redis}
    findings:
      - rule: fault-tolerance
        action: Deny
        message: >-
          KubeRay refuses these options beside ray.io/ft-enabled; remove that, and set it here

  - name: Redis without fault tolerance
    object: *ray
    set:
      spec.headGroupSpec.template.spec.containers[0].env: [{name: RAY_REDIS_ADDRESS, value: redis}]
    findings:
      - {rule: redis, action: Deny}

  - name: tokens with an old Ray
    object: *ray
    set:
      spec.authOptions: {mode: token}
      spec.rayVersion: 2.9.0
    findings:
      - {rule: token-auth, action: Deny}

  - name: tokens with a new one
    object: *ray
    set:
      spec.authOptions: {mode: token}
      spec.rayVersion: 2.52.1

  - name: a job with no cluster
    object: *ray-job
    set:
      spec.rayClusterSpec: null
    findings:
      - {rule: cluster, action: Deny}

  - name: a job with two
    object: *ray-job
    set:
      spec.clusterSelector: {ray.io/cluster: shared}
    findings:
      - {rule: cluster-ignored, action: Warn}

  - name: a submitter's template beside a sidecar
    object: *ray-job
    set:
      spec.submissionMode: SidecarMode
      spec.submitterPodTemplate: *template
    findings:
      - rule: modes
        action: Deny
        field: spec.submitterPodTemplate
        message: >-
          KubeRay refuses this together with SidecarMode; remove one of the two

  - name: a TTL for a cluster that stays
    object: *ray-job
    set:
      spec.ttlSecondsAfterFinished: 3600
    findings:
      - rule: shutdown
        action: Deny
        message: >-
          KubeRay refuses a RayJob that has a TTL unless this is true; set it

  - name: a queued job whose cluster stays
    object: *ray-job
    set:
      metadata.labels: {kueue.x-k8s.io/queue-name: gpus}
    findings:
      - {rule: queued-shutdown, action: Warn}

  - name: a queued cluster that autoscales
    object: *ray
    set:
      spec.enableInTreeAutoscaling: true
      metadata.labels: {kueue.x-k8s.io/queue-name: gpus}
    findings:
      - {rule: queued-autoscaling, action: Warn}

  - name: groups of no pods
    object: *lws
    set:
      spec.leaderWorkerTemplate.size: 0
    findings:
      - {rule: size, action: Deny}

  - name: a name that leaves no room for a StatefulSet's hash
    object: *lws
    set:
      metadata.name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    findings:
      - rule: revision-label
        action: Warn
        message: >-
          its pods would get a label of up to 64 characters, and 63 is the limit; cut 1 from the name

  - name: pods that do not restart
    object: *lws
    set:
      spec.leaderWorkerTemplate.workerTemplate.spec.restartPolicy: Never
    findings:
      - {rule: stateful-set, action: Deny}

  - name: subgroups that leave out the leader
    object: *lws
    set:
      spec.leaderWorkerTemplate.subGroupPolicy: {subGroupSize: 3}

  - name: subgroups that do not divide the workers
    object: *lws
    set:
      spec.leaderWorkerTemplate.subGroupPolicy: {subGroupSize: 2, subGroupPolicyType: LeaderExcluded}
    findings:
      - rule: subgroup-size
        action: Deny
        message: >-
          a group of 4 pods cannot be split into subgroups of 2; choose a number that divides 3

  - name: a topology for subgroups that it does not have
    object: *lws
    set:
      metadata.annotations: {leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology: rack}
    findings:
      - {rule: subgroup-topology, action: Deny}

  - name: a rollout that can never start
    object: *lws
    set:
      spec.rolloutStrategy: {rollingUpdateConfiguration: {maxUnavailable: 25%}}
    findings:
      - {rule: rollout, action: Deny}
