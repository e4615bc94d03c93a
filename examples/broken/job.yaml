# docs/fix-a-job.md mends this job, one fault at a time.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: tune
  labels: {kueue.x-k8s.io/queue-name: research}
spec:
  ttlSecondsAfterFinished: 3600
  replicatedJobs:
    - name: workers
      template:
        spec:
          parallelism: 4
          completions: 4
          template:
            spec:
              containers:
                - name: train
                  image: registry.example.com/ml/trainer:1.4.2
                  command:
                    - torchrun
                    - --nnodes=4
                    - --nproc-per-node=8
                    - --rdzv-backend=c10d
                    - --rdzv-endpoint=tune-workers-0-0.tune:29500
                    - train.py
                  resources:
                    limits: {nvidia.com/gpu: 8}
                  volumeMounts:
                    - {name: shm, mountPath: /dev/shm}
                    - {name: scrach, mountPath: /scratch}
              volumes:
                - {name: shm, emptyDir: {medium: Memory}}
                - {name: scratch, emptyDir: {}}
