cases:
  - name: sixteen GPUs are too many
    object: &job
      apiVersion: jobset.x-k8s.io/v1alpha2
      kind: JobSet
      metadata: {name: llm}
      spec:
        replicatedJobs:
          - name: workers
            template:
              spec:
                template:
                  spec:
                    containers: [{name: train, resources: {limits: {nvidia.com/gpu: 16}}}]
    findings:
      - {rule: per-container, action: Deny, message: train asks for more than 8 GPUs; use more pods instead}
  - name: unless the limit is raised
    object: *job
    params: {maxGpus: 16}
