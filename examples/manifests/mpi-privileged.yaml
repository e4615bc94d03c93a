# Denied by ../policies/restricted-pods, a standard policy for Pods.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: rdma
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
            spec:
              containers:
                - name: sshd
                  image: registry.example.com/ml/horovod:0.28
                  command: [/usr/sbin/sshd, -De]
                  resources:
                    limits: {nvidia.com/gpu: 8}
                  securityContext:
                    privileged: true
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
            spec:
              containers:
                - name: mpirun
                  image: registry.example.com/ml/horovod:0.28
                  command: [mpirun, -np, "16", -H, "rdma-workers-0-0.rdma:8,rdma-workers-0-1.rdma:8", python, train.py]
                  volumeMounts:
                    - {name: ssh, mountPath: /root/.ssh}
              volumes:
                - {name: ssh, secret: {secretName: mpi-ssh, defaultMode: 0600}}
