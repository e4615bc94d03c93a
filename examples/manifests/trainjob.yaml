# A TrainJob is judged as it will run: merged with its runtime.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: torch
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
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: registry.example.com/ml/torch:2.7
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: finetune
  annotations:
    traingate.dev/preemption: allow
spec:
  runtimeRef:
    name: torch
  trainer:
    numNodes: 4
    resourcesPerNode:
      limits: {nvidia.com/gpu: 8}
