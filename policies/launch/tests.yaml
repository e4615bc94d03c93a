fixtures:
  - &job
    apiVersion: jobset.x-k8s.io/v1alpha2
    kind: JobSet
    metadata: {name: llm}
    spec:
      replicatedJobs:
        - name: w
          replicas: 1
          template:
            spec:
              parallelism: 2
              completions: 2
              backoffLimit: 0
              template:
                spec:
                  restartPolicy: Never
                  containers:
                    - name: train
                      image: registry.example.com/torch:2
                      command: [torchrun, --nnodes=2, --node-rank=$(JOB_COMPLETION_INDEX), --master-addr=llm-w-0-0.llm,
                        train.py]
cases:
  - name: two pods that meet at the first
    object: *job
  - name: more nodes than pods
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].command: [torchrun, --nnodes=4, --node-rank=$(JOB_COMPLETION_INDEX),
        --master-addr=llm-w-0-0.llm, train.py]
    findings:
      - rule: nodes
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].command[1]
        message: >-
          torchrun waits for 4 nodes, and only 2 pods run it; set --nnodes=2, or parallelism and completions to
          4
  - name: more processes than GPUs
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].command: [torchrun, --nnodes=2, --node-rank=$(JOB_COMPLETION_INDEX),
        --master-addr=llm-w-0-0.llm, --nproc-per-node=8, train.py]
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources:
        limits: {nvidia.com/gpu: 4}
      spec.replicatedJobs[0].template.spec.template.spec.hostIPC: true
    findings:
      - rule: processes
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].command[4]
        message: >-
          torchrun starts 8 processes in a pod with 4 GPUs, so some get an invalid device; set --nproc-per-node=4,
          or ask for 8 GPUs
  - name: half of a TPU slice
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources:
        limits: {google.com/tpu: 4}
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector: {cloud.google.com/gke-tpu-topology: 4x4}
    findings:
      - rule: tpu-slice
        action: Warn
        field: spec.replicatedJobs[0].template.spec.parallelism
        message: >-
          a 4x4 TPU slice has 16 chips, so it needs 4 pods of 4 chips, and with 2 its start-up waits for the rest;
          set parallelism and completions to 4
  - name: the address of an older job
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].command: [torchrun, --nnodes=2, --node-rank=$(JOB_COMPLETION_INDEX),
        --master-addr=older-w-0-0.older, train.py]
    findings:
      - rule: address
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].command[3]
        message: >-
          no pod is named older-w-0-0.older; this job's first is llm-w-0-0.llm
  - name: a rendezvous on loopback
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].command: [torchrun, --nnodes=2, --node-rank=$(JOB_COMPLETION_INDEX),
        --master-addr=localhost, train.py]
    findings:
      - rule: rendezvous
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].command[3]
        message: >-
          the rendezvous is at localhost, so each pod waits alone for 2 nodes; set --master-addr=llm-w-0-0.llm
  - name: one rank for all pods
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].command: [torchrun, --nnodes=2, --node-rank=0,
        --master-addr=llm-w-0-0.llm, train.py]
    findings:
      - rule: rank
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].command[2]
        message: >-
          all 2 pods have rank 0, so the rendezvous never completes; set --node-rank=$(JOB_COMPLETION_INDEX)
  - name: the node's network without the cluster's DNS
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.hostNetwork: true
    findings:
      - rule: dns
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.hostNetwork
        message: >-
          with hostNetwork the pods use their node's DNS, which cannot resolve llm-w-0-0.llm; set dnsPolicy to
          ClusterFirstWithHostNet
  - name: an interface of the node
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].env:
        - {name: GLOO_SOCKET_IFNAME, value: ens5}
    findings:
      - rule: interface
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].env[0].value
        message: >-
          GLOO_SOCKET_IFNAME is ens5, which is an interface of a node and not of a pod; use eth0, or remove it
  - name: a shell's variable without a shell
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].command: [torchrun, --nnodes=2, --node-rank=$JOB_COMPLETION_INDEX,
        --master-addr=llm-w-0-0.llm, train.py]
    findings:
      - rule: variable
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].command[2]
        message: >-
          torchrun gets --node-rank as the text $JOB_COMPLETION_INDEX, because no shell expands it; write $(JOB_COMPLETION_INDEX)
  - name: options after the script
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].command: [torchrun, train.py, --nnodes=2]
    findings:
      - rule: command
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].command[2]
        message: >-
          torchrun passes all that follows train.py on to it, so each of the 2 pods trains alone; move --nnodes=2
          and torchrun's other options before train.py
  - name: a range with a dash
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].command: [torchrun, --nnodes=2-4, --node-rank=$(JOB_COMPLETION_INDEX),
        --master-addr=llm-w-0-0.llm, train.py]
    findings:
      - rule: option
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].command[1]
        message: >-
          torchrun refuses "2-4" for --nnodes; use a number, or a range such as 2:4
  - name: a sidecar among the containers
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers:
        - name: train
          image: registry.example.com/torch:2
          command: [torchrun, --nnodes=2, --node-rank=$(JOB_COMPLETION_INDEX), --master-addr=llm-w-0-0.llm, train.py]
        - name: logs
          image: registry.example.com/torch:2
          command: [sleep, infinity]
    findings:
      - rule: sidecar
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[1]
        message: >-
          container "logs" never ends, so the job keeps its pods after "train" has finished; move it to initContainers,
          with restartPolicy: Always
  - name: several GPUs without shared memory
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources:
        limits: {nvidia.com/gpu: 4}
    findings:
      - rule: shared-memory
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources
        message: >-
          4 GPUs share the default /dev/shm of 64 MiB, which NCCL and data loaders outgrow; mount an emptyDir
          with medium: Memory at /dev/shm
  - name: spot nodes without restarts
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector: {cloud.google.com/gke-spot: 'true'}
    findings:
      - rule: spot
        action: Warn
        field: spec.failurePolicy
        message: >-
          the pods need each other and may run on spot nodes, and with backoffLimit 0 and no restarts the first
          reclaim fails the job for good; set failurePolicy.maxRestarts to 3 or more
  - name: a server that the JobSet waits for
    object:
      apiVersion: jobset.x-k8s.io/v1alpha2
      kind: JobSet
      metadata: {name: llm, namespace: default}
      spec:
        replicatedJobs:
          - name: w
            replicas: 1
            template:
              spec:
                parallelism: 2
                completions: 2
                backoffLimit: 0
                template:
                  spec:
                    restartPolicy: Never
                    containers:
                      - name: train
                        image: registry.example.com/torch:2
                        command: [torchrun, --nnodes=2, --node-rank=$(JOB_COMPLETION_INDEX), --master-addr=llm-w-0-0.llm,
                          train.py]
          - name: server
            replicas: 1
            template:
              spec:
                parallelism: 1
                completions: 1
                backoffLimit: 0
                template:
                  spec:
                    restartPolicy: Never
                    containers:
                      - name: train
                        image: registry.example.com/torch:2
                        command: [sleep, infinity]
    findings:
      - rule: success-policy
        action: Warn
        field: spec.successPolicy
        message: >-
          the JobSet completes only when "server" does, which never ends; set successPolicy.targetReplicatedJobs
          to ["w"]
  - name: a torch runtime without torchrun
    object:
      apiVersion: trainer.kubeflow.org/v1alpha1
      kind: TrainJob
      metadata: {name: llm, namespace: default}
      spec:
        runtimeRef: {name: torch}
        trainer:
          numNodes: 2
          command: [python, train.py]
    context:
      - apiVersion: trainer.kubeflow.org/v1alpha1
        kind: ClusterTrainingRuntime
        metadata: {name: torch}
        spec:
          mlPolicy:
            numNodes: 1
            torch: {}
          template:
            spec:
              replicatedJobs:
                - name: node
                  template:
                    metadata:
                      labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
                    spec:
                      backoffLimit: 0
                      template:
                        spec:
                          restartPolicy: Never
                          containers:
                            - {name: node, image: 'registry.example.com/torch:2'}
    findings:
      - rule: launcher
        action: Warn
        field: spec.trainer.command[0]
        message: >-
          the runtime sets up 2 nodes for torchrun, and plain python gets no RANK or WORLD_SIZE, so init_process_group
          fails or each pod trains alone; run torchrun train.py
  - name: more processes than slots
    object:
      apiVersion: trainer.kubeflow.org/v1alpha1
      kind: TrainJob
      metadata: {name: llm, namespace: default}
      spec:
        runtimeRef: {name: mpi}
        trainer:
          numNodes: 2
          command: [mpirun, -np, '16', python, train.py]
    context:
      - apiVersion: trainer.kubeflow.org/v1alpha1
        kind: ClusterTrainingRuntime
        metadata: {name: mpi}
        spec:
          mlPolicy:
            numNodes: 1
            mpi: {mpiImplementation: OpenMPI, numProcPerNode: 1, sshAuthMountPath: /root/.ssh}
          template:
            spec:
              replicatedJobs:
                - name: node
                  template:
                    metadata:
                      labels: {}
                    spec:
                      backoffLimit: 0
                      template:
                        spec:
                          restartPolicy: Never
                          containers:
                            - name: node
                              image: registry.example.com/torch:2
                              command: [/usr/sbin/sshd, -De]
                              readinessProbe:
                                tcpSocket: {port: 22}
                - name: launcher
                  template:
                    metadata:
                      labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
                    spec:
                      backoffLimit: 0
                      template:
                        spec:
                          restartPolicy: Never
                          containers:
                            - {name: node, image: 'registry.example.com/torch:2'}
                  dependsOn:
                    - {name: node, status: Ready}
              successPolicy:
                operator: All
                targetReplicatedJobs: [launcher]
    findings:
      - rule: slots
        action: Warn
        field: spec.trainer.command[2]
        message: >-
          mpirun starts 16 processes, and there are not enough slots: 2 in all, with 2 hosts of 1; set -np 2,
          or numProcPerNode to 8
  - name: workers that run no sshd
    config:
      workloadKinds: [MPIJob]
    object:
      apiVersion: kubeflow.org/v2beta1
      kind: MPIJob
      metadata: {name: llm, namespace: default}
      spec:
        mpiReplicaSpecs:
          Launcher:
            replicas: 1
            template:
              spec:
                containers:
                  - name: mpi
                    image: registry.example.com/torch:2
                    command: [mpirun, python, train.py]
          Worker:
            replicas: 2
            template:
              spec:
                containers:
                  - name: mpi
                    image: registry.example.com/torch:2
                    command: [sleep, infinity]
    findings:
      - rule: sshd
        action: Warn
        field: spec.mpiReplicaSpecs.Worker.template.spec.containers[0].command
        message: >-
          the workers run this command in place of sshd, so mpirun cannot reach them; remove the workers' command
          and args, or have them run /usr/sbin/sshd -De
  - name: two releases of Ray
    config:
      workloadKinds: [RayCluster]
    object:
      apiVersion: ray.io/v1
      kind: RayCluster
      metadata: {name: llm, namespace: default}
      spec:
        headGroupSpec:
          template:
            spec:
              containers:
                - {name: ray, image: 'rayproject/ray:2.46.0'}
        workerGroupSpecs:
          - template:
              spec:
                containers:
                  - {name: ray, image: 'rayproject/ray:2.9.0'}
            groupName: g
            replicas: 1
            rayStartParams: {}
    findings:
      - rule: ray
        action: Warn
        field: spec.workerGroupSpecs[0].template.spec.containers[0].image
        message: >-
          the head runs Ray 2.46.0 and these workers 2.9.0, so they cannot join it; use one version in all images
