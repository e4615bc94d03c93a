# Admitted with a warning: the pods and their logs are gone half a minute after the job ends.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: short-ttl
spec:
  ttlSecondsAfterFinished: 30
  failurePolicy:
    maxRestarts: 3
  replicatedJobs:
    - name: workers
      template:
        spec:
          parallelism: 4
          completions: 4
          backoffLimit: 0
          template:
            spec:
              nodeSelector:
                cloud.google.com/gke-accelerator: nvidia-h100-80gb
              containers:
                - name: train
                  image: registry.example.com/ml/trainer:1.4.2
                  command: [torchrun, --nnodes=4, --nproc-per-node=8, train.py]
                  env:
                    - {name: PET_RDZV_BACKEND, value: c10d}
                    - {name: PET_RDZV_ENDPOINT, value: "short-ttl-workers-0-0.short-ttl:29500"}
                  resources:
                    limits: {nvidia.com/gpu: 8, memory: 900Gi}
                  volumeMounts:
                    - {name: shm, mountPath: /dev/shm}
              volumes:
                - {name: shm, emptyDir: {medium: Memory}}
