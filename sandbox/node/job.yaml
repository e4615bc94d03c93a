# A job that runs on the node of `make sandbox NODE=1`. JobSets and TrainJobs are judged there too, but their
# controllers are not installed, so they get no pods.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  annotations:
    # traingate gives its pods a node affinity that keeps them off spot nodes.
    traingate.dev/preemption: prevent
spec:
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          # The node reaches no registry, and this is the image that it has.
          image: localhost/python:base
          command: [python3, -u, -c]
          args:
            - |
              import time
              for epoch in range(1, 6):
                  time.sleep(1)
                  print(f"epoch {epoch}: loss {1 / epoch:.2f}")
