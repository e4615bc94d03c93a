# Its pods start and take their GPUs, and training never begins. It was copied from a larger job named "older".
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: llm}
spec:
  replicatedJobs:
    - name: w
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            spec:
              containers:
                - name: train
                  image: registry.example.com/ml/train:1.0
                  command: [bash, -c]
                  args:
                    - |
                      NODES=4
                      torchrun --nnodes=$NODES --nproc-per-node=8 \
                        --node-rank=$JOB_COMPLETION_INDEX \
                        --master-addr=older-w-0-0.older train.py
                  resources: {limits: {nvidia.com/gpu: 8}}
                  volumeMounts: [{name: shm, mountPath: /dev/shm}]
              volumes: [{name: shm, emptyDir: {medium: Memory}}]
