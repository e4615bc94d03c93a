# MPI. Patched, by the markers in ../config.yaml, to run its workers on spot nodes and its launcher on demand.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: spot
spec:
  ttlSecondsAfterFinished: 3600
  successPolicy:
    operator: All
    targetReplicatedJobs: [launcher]
  replicatedJobs:
    - name: workers
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            metadata:
              annotations:
                traingate.dev/preemption: constrain
            spec:
              containers:
                - name: sshd
                  image: registry.example.com/ml/horovod:0.28
                  command: [/usr/sbin/sshd, -De]
                  resources:
                    limits: {nvidia.com/gpu: 8}
                  volumeMounts:
                    - {name: ssh, mountPath: /root/.ssh}
              volumes:
                - {name: ssh, secret: {secretName: mpi-ssh, defaultMode: 0600}}
    - name: launcher
      dependsOn:
        - {name: workers, status: Ready}
      template:
        spec:
          template:
            metadata:
              annotations:
                traingate.dev/preemption: prevent
            spec:
              containers:
                - name: mpirun
                  image: registry.example.com/ml/horovod:0.28
                  command: [mpirun, -np, "16", -H, "spot-workers-0-0.spot:8,spot-workers-0-1.spot:8", python, train.py]
                  volumeMounts:
                    - {name: ssh, mountPath: /root/.ssh}
              volumes:
                - {name: ssh, secret: {secretName: mpi-ssh, defaultMode: 0600}}
