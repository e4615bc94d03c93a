fixtures:
  - &job
    apiVersion: jobset.x-k8s.io/v1alpha2
    kind: JobSet
    metadata: {name: llm, namespace: ml}
    spec:
      replicatedJobs:
        - name: workers
          template:
            spec:
              parallelism: 2
              completions: 2
              template:
                spec:
                  containers: [{name: train, image: "trainer:1"}]
user: alice
cases:
  - name: the requester is stamped
    object: *job
    result:
      metadata.annotations["traingate.dev/owner"]: alice
  - name: a forged owner is overwritten
    object: *job
    set:
      metadata.annotations["traingate.dev/owner"]: bob
    result:
      metadata.annotations["traingate.dev/owner"]: alice
  - name: the owner cannot be changed
    object: *job
    set:
      metadata.annotations["traingate.dev/owner"]: alice
    oldObject: *job
    setOld:
      metadata.annotations["traingate.dev/owner"]: bob
    findings:
      - rule: fixed
        action: Deny
        field: metadata.annotations["traingate.dev/owner"]
        message: the owner is set at creation and cannot be added, changed or removed; undo the change
  - name: nor added later
    object: *job
    set:
      metadata.annotations["traingate.dev/owner"]: alice
    oldObject: *job
    findings:
      - rule: fixed
        action: Deny
        field: metadata.annotations["traingate.dev/owner"]
        message: the owner is set at creation and cannot be added, changed or removed; undo the change
