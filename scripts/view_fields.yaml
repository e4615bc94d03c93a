# The text of docs/reference/view.md. `make generate` fails unless it describes exactly the fields of webhook/view.
#
# A field's entry is its description, or a map: `about` is then the description, and `fields` has the entries of its
# own fields. `itemOf` takes the place of `fields` for a value whose fields are those of another list's items.
introduction: |
  # Fields of `workload`

  A [`Policy`](policies.md) reads a job through the variable `workload`, which has the same fields for every kind. It shows
  a JobSet's own spec, a runtime's template, the JobSet that Trainer will make from a TrainJob, or the pods of
  [another kind](kinds.md). On an update, `oldWorkload` shows the stored object in the same way.

  ```yaml
  - name: at-most-a-day
    forEach: workload.deadlines
    expression: item.seconds <= 86400
    message: use a deadline of a day or less
  ```

  To see the values for one of your manifests, run `traingate eval workload -f job.yaml`. For a TrainJob, add
  `--context` with the file of its runtime.

  - `[]` stands for each item of a list. A list is empty if the object has nothing of that sort.
  - A *pod set* is a group of pods with one template: a replicated job, a role or a worker group. `job` is always the
    name of a pod set.
  - A `path` looks like `spec.replicatedJobs[0].template`. With `forEach`, a finding points at the item's `path`.
  - A `pointer` looks like `/spec/replicatedJobs/0/template`. Use it in a JSON patch.
  - † marks a field that needs a TrainJob's runtime. Without the runtime, a rule that reads it may be reported as unchecked.
  - A field is computed only when a rule reads it.

sections:
  - title: The object
    fields:
      kind: The object's kind.
      group: The object's API group.
      name: The object's name. With `generateName`, this is a placeholder that is as long as the final name.
      suspended: Whether the job is suspended.
      isTemplate: Whether the object is a TrainingRuntime or a ClusterTrainingRuntime.
      usesTemplate: Whether the object is a TrainJob, whose pods come from a runtime.
      path: The path of the spec that holds the pod sets.
      pointer: The pointer to that spec.
      controller: If a controller makes the request, its key in the Config's `controllers`. It is empty for a user.
      isSubmitted: >-
        Whether a user creates the object, edits it or changes its metadata. It is false for a stop, a resume and a
        controller's write.
      parent: The TrainJob, when Trainer writes that TrainJob's JobSet. Otherwise it is null.

  - title: Pods and containers
    fields:
      pods:
        about: One item for each pod template.
        fields:
          job: &job The name of the pod set.
          count: How many of these pods run at once.
          metadata: The template's `metadata`.
          spec: The pod spec.
          requests: What one pod requests, as a map from resource name to quantity. See [Totals](#totals).
          gpus: How many GPUs one pod has. See [Totals](#totals).
          maySpot: Whether the pod can land on a spot node. See [Placement](#placement).
          preemption:
            about: The pod's [spot mode](preemption.md).
            fields:
              mode: "`allow`, `constrain`, `prevent` or `none`."
              met: Whether the pod's selector, affinity and tolerations agree with the mode.
              reason: Why they do not. It is empty if they do.
              path: The path of the field that is at fault.
          path: The path of the template.
          pointer: The pointer to the template.
      podsByJob: The items of `pods`, as a map by the name of the pod set.
      containers:
        about: One item for each container, including init and ephemeral containers.
        fields:
          name: The container's name.
          job: *job
          spec: The container, as in the manifest.
          gpus: >-
            How many GPUs the container has, counted as in [Totals](#totals). Each claim that it names in
            `resources.claims` counts in full.
          path: The path of the container.
          pointer: The pointer to the container.
      volumes:
        about: One item for each volume of each pod template.
        fields:
          job: *job
          name: The volume's name.
          spec: The volume, as in the manifest.
          path: The path of the volume.
          pointer: The pointer to the volume.
      images:
        about: One item for the image of each container and of each image volume. A part that an image lacks is empty.
        fields:
          name: The name of the container or the volume.
          job: *job
          text: The image as it is written, such as `python:3`.
          registry: The registry that a container runtime would use. For `python:3` it is `docker.io`.
          repository: The repository. For `python:3` it is `library/python`.
          tag: The tag.
          digest: The digest.
          version: All that follows the repository. For `python:3` it is `:3`.
          path: The path of the image.
          pointer: The pointer to the image.
      secretRefs:
        about: One item for each reference to a Secret.
        fields:
          name: The Secret's name.
          fromRuntime: Whether a TrainJob got the reference from its runtime or from the platform's mutations, and not from its author.
          isNew: Whether this write adds the reference. It is false if the stored object, or a JobSet's TrainJob, has it in the same place.
          path: The path of the reference.
      nodeSelectors:
        about: One item for each key of each pod's `nodeSelector`.
        fields:
          job: *job
          name: The key.
          value: The value.
          path: The path of the key.
      launches:
        about: One item for each [launcher](will-it-start/launch.md) that a container starts. A value that is not known is null.
        fields:
          job: *job
          container: The container's name.
          launcher: The launcher's name, such as `torchrun`.
          nodes: How many nodes the launcher waits for. For an elastic range, this is the minimum.
          processesPerNode: How many processes it starts on each node. It is null for a word such as `auto`.
          endpoint: The rendezvous as `host:port`, or the host alone if the port is not known. It is null if it differs between pods.
          path: The path of the field that names the launcher.
    after: |
      Some kinds let a user write a container outside the pod templates, such as [Ray's autoscaler](kinds.md#what-applies).
      That container is in `containers` and `images`, with its own `path`. A validation also finds it at the end of its
      pod's `spec.containers`, but a mutation does not.

  - title: Totals
    before: |
      ```yaml
      - {name: gpus, expression: workload.gpus <= 64, message: use at most 64 GPUs}
      - name: memory
        forEach: workload.pods
        expression: "!item.requests.memory.isGreaterThan(quantity('1Ti'))"
      ```
    fields:
      requests: >-
        What all pods request together, as a map from resource name to quantity. It always has `cpu` and `memory`. Read
        another resource as `requests[?'example.com/fpga']`.
      gpus: >-
        How many GPUs all pods have together. It counts `VENDOR/gpu`, `VENDOR/gpu.shared`, NVIDIA's MIG slices, Intel's
        `i915` and `xe`, and the GPUs in `resourceClaims`.
    after: |
      traingate adds up a pod as the scheduler does, with its init containers, sidecars and pod-level resources. A limit
      counts in place of a missing request. A LimitRange's defaults and a RuntimeClass's overhead do not count.

      | GPUs in | How they count |
      |---|---|
      | A ResourceClaimTemplate | They count once for each pod. |
      | A ResourceClaim | They count once for the whole job. |
      | A request with `firstAvailable` | The largest choice counts. |
      | A claim that is missing, takes all devices, or names a class of unknown devices | They cannot be counted. `gpus` leaves them out, and the job is reported as unchecked. |

      To decide whether a DeviceClass has GPUs, traingate looks at its `extendedResourceName`, its name in Kueue's
      `deviceClassMappings`, its driver, and last its own name.

  - title: Time limits
    fields:
      ttls:
        about: One item for each `ttlSecondsAfterFinished`.
        fields:
          seconds: The TTL.
          of: The kind of object that the TTL deletes, or `Runtime` for a runtime's TTL.
          job: &limited The name of the pod set. It is empty for a limit on the whole object.
          path: The path of the field.
      deadlines:
        about: One item for each `activeDeadlineSeconds`.
        fields:
          seconds: The deadline.
          of: The kind of object that the deadline ends, such as `Pod` or `Job`.
          job: *limited
          path: The path of the field.

  - title: JobSets
    before: |
      These fields show the JobSet spec of a JobSet, a runtime or a TrainJob. For other kinds, the lists are empty. A
      runtime's JobSets are named after their TrainJobs, so for a runtime the generated names are those of a TrainJob named `a`.
    fields:
      jobSet: The JobSet spec, with JobSet's defaults filled in.
      jobs:
        about: One item for each replicated job.
        fields:
          name: The replicated job's name.
          index: Its index in `replicatedJobs`.
          spec: The replicated job, as in the manifest.
          jobSpec: The spec of its Jobs. It is short for `spec.template.spec`.
          path: The path of the replicated job.
          pointer: The pointer to the replicated job.
      jobsByName: The items of `jobs` as a map by name, as in `'launcher' in workload.jobsByName`.
      longestName:
        about: The longest name that one of the Jobs, or a pod of an indexed Job, will get.
        fields:
          length: The number of characters in that name.
          job: The replicated job that has it.
          path: The path of that replicated job.
      dependencies:
        about: One item for each entry of each replicated job's `dependsOn`.
        fields:
          job: The replicated job that waits.
          jobIndex: The index of that replicated job.
          name: The replicated job that it waits for.
          spec: &entry The entry, as in the manifest.
          path: &entry-path The path of the entry.
      failureRules:
        about: One item for each rule of the `failurePolicy`.
        fields:
          name: The rule's name.
          spec: The rule, as in the manifest.
          repeatsName: Whether an earlier rule has the same name.
          path: The path of the rule.
      coordinators:
        about: One item if the JobSet has a `coordinator`, and otherwise none.
        fields:
          job: The replicated job that the coordinator names.
          target: {about: "That replicated job's item of `jobs`, or null if there is none.", itemOf: jobs}
          jobIndex: The index of the coordinator's Job.
          podIndex: The index of the coordinator's pod.
          address: That pod's host name.
          path: The path of the coordinator.
      volumeClaims:
        about: One item for each template in `volumeClaimPolicies`.
        fields:
          name: The template's name.
          spec: The template, as in the manifest.
          generatedName: The name that the PersistentVolumeClaim will get.
          isMounted: Whether a container mounts the claim.
          sharesNameWithClaim: Whether another template has the same name.
          sharesNameWithVolume: Whether a pod has a volume of the same name.
          path: The path of the template.

  - title: TrainJobs and runtimes
    fields:
      runtime: A TrainJob's runtime. It is null for other kinds, and if the runtime does not exist.
      usedBy:
        about: For a runtime, one item for each unfinished TrainJob that uses it.
        fields:
          name: The TrainJob's name.
          namespace: The TrainJob's namespace.
      gpusPerNode: >-
        The GPUs of one node, as Trainer counts them. They come from `resourcesPerNode`, or else from the container
        `node` of the job that trains. Requests come before limits, and a fraction is rounded up.
      stepJobs:
        about: One item for each replicated job with the label `trainer.kubeflow.org/trainjob-ancestor-step`.
        fields:
          name: The replicated job's name.
          step: The label's value.
          spec: The replicated job, as in the manifest.
          pod: {about: The replicated job's item of `pods`., itemOf: pods}
          path: The path of the replicated job.
      initializers:
        about: One item for each initializer that a TrainJob sets.
        fields:
          name: "`dataset` or `model`."
          job: The replicated job that runs the initializer.
          spec: The initializer, as in the manifest.
          path: The path of the initializer.
      trainerEnv:
        about: One item for each variable in `spec.trainer.env`.
        fields:
          name: The variable's name.
          spec: *entry
          path: *entry-path
      trainerArgs:
        about: One item for each argument in `spec.trainer.args`.
        fields:
          text: The whole argument.
          name: The part before its first `=`.
          value: The part after its first `=`.
          path: The path of the argument.
      patches:
        about: One item for each entry of `spec.runtimePatches`.
        fields:
          name: The entry's `manager`.
          template: The entry's patch of the JobSet.
          path: *entry-path
      patchedContainers:
        about: One item for each container in `spec.runtimePatches`.
        fields:
          name: The container's name.
          job: The replicated job that the patch is for.
          list: "`containers` or `initContainers`."
          spec: The patch of the container.
          path: The path of that patch.
      patchTargets:
        about: One item for each replicated job or container that a runtime patch, or an older Trainer's override, names.
        fields:
          name: &target The name of the replicated job or the container.
          list: &target-list The list that should have it, such as `containers`.
          exists: Whether the runtime has it.
          path: &target-path The path at which the TrainJob names it.
      unknownTargets:
        about: The items of `patchTargets` that the runtime does not have.
        fields:
          name: *target
          list: *target-list
          path: *target-path
      envInjectionTargets:
        about: One item for each container that the `torch.envInjection` of a TrainJob's runtime names.
        fields:
          name: The container's name.
          job: The replicated job's name.
          exists: Whether that replicated job has such a container.
      torchtune:
        about: What Trainer reads to choose a torchtune recipe. It is null unless the TrainJob's command is `tune run`.
        fields:
          model: The model, taken from the runtime's name, such as `llama3_2/1B`.
          usesLora: Whether the arguments ask for LoRA.
          usesQlora: Whether the arguments ask for QLoRA.

  - title: Updates
    before: |
      The examples in this table are for a change of a JobSet's
      `spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.pool`. The name of a field is empty if the change
      is not inside such a field.
    fields:
      editsPods: Whether the write is [an edit](guarantees.md#what-each-write-gets) that may change what the pods run, or where.
      changes:
        about: >-
          One item for each value that the update changes. Only meaning counts: `1Gi` equals `1024Mi`, and an empty
          field equals an absent one.
        fields:
          old: The stored value, or null if there is none.
          new: The new value, or null if there is none.
          path: The path of the value.
          keys: The same path, as a list of keys and indexes.
          shared: The first part of `keys`, as far as both versions of the object have it.
          specField: The field of the object's own `spec` that holds the change, here `replicatedJobs`.
          field: The field of the JobSet spec that holds the change, in a JobSet or a runtime. Here it is `replicatedJobs`.
          fieldAddedOrRemoved: Whether only one of the two versions has `field`.
          job: The pod set that holds the change. A TrainJob's patch of a pod set counts too.
          jobField: The field of the replicated job that holds the change, here `template`.
          jobFieldAddedOrRemoved: Whether only one of the two versions has `jobField`.
          jobSpecField: The field of the Job's spec that holds the change, here `template`.
          jobSpec: That Job's spec after the update, or null.
          podField: The field of the pod spec that holds the change, here `nodeSelector`. A TrainJob's patch counts too.
          podFieldAddedOrRemoved: Whether only one of the two versions has `podField`.
          scheduling: Whether the field may change while the job is suspended, as a `nodeSelector` may.
          onlyNamesPatch: Whether the value is only the `manager` of a TrainJob's patch, or the name of a job that the patch is for.
      labelChanges:
        about: One item for each of the object's own labels that the update changes. An absent label counts as empty.
        fields:
          name: The label's key.
          old: The stored value.
          new: The new value.
          path: The path of the label.

  - title: Placement
    fields:
      preemption:
        about: The [spot settings](preemption.md) of the namespace, and the modes that the object asks for.
        fields:
          allowedModes: The modes that an annotation may choose.
          hasLabels: Whether the Config has labels by which to recognise spot nodes.
          hasTolerations: Whether the Config has tolerations for spot nodes.
          isFixed: Whether this kind keeps the mode that it was created with.
          requests:
            about: One item for each `traingate.dev/preemption` annotation.
            fields:
              job: The name of the pod set. It is empty for the annotation on the object itself.
              mode: The annotation's value.
              final: The mode that a TrainJob's runtime has fixed, or null.
              path: The path of the annotation.
      queueLabels:
        about: >-
          One item for the label that names the Kueue queue, even if that label is not set. The list is empty for an
          object that Kueue does not queue, such as a runtime or a TrainJob's JobSet.
        fields:
          name: The queue's name. It is empty if the label is not set.
          path: The path of the label.
          pointer: The pointer to the label.
      kueue: >-
        The ResourceFlavors that Kueue has assigned, as a map from pod set to list. Each flavor has its `name`, its
        `nodeLabels`, and `spot`, which says whether its nodes are spot nodes.
      flavorConflicts:
        about: On an update, one item for each key of a `nodeSelector` to which an assigned flavor gives another value.
        fields:
          job: *job
          name: The key.
          value: The value in the `nodeSelector`.
          flavor: The flavor's name.
          flavorValue: The value in the flavor's `nodeLabels`.
          isNew: Whether this update brings the selector's value.
          path: The path of the key.
      topologyRequests:
        about: >-
          One item for each pod template with an annotation that starts with `kueue.x-k8s.io/podset-`. The value of an
          annotation that is not set is null.
        fields:
          job: *job
          count: How many of these pods run at once.
          required: The value of `podset-required-topology`.
          preferred: The value of `podset-preferred-topology`.
          unconstrained: The value of `podset-unconstrained-topology`.
          sliceRequired: The value of `podset-slice-required-topology`.
          sliceSize: The value of `podset-slice-size`.
          usesSlices: Whether the template has any `podset-slice-` annotation.
          group: The value of `podset-group-name`.
          groupMembers:
            about: The requests of that group, including this one. They have the fields above, but no `path`.
            itemOf: topologyRequests
          path: The path of the template's annotations.
    after: |
      `pods[].maySpot` assumes that spot nodes have the taints for which the Config has tolerations.

      | The Config has | `maySpot` is true for |
      |---|---|
      | A provider that taints its spot nodes, such as `gke` or `aks` | A pod that tolerates, selects or prefers spot nodes, itself or through its mode |
      | A provider that does not, such as `eks` or `karpenter` | Any pod that is not kept off spot nodes |
      | No spot labels or tolerations | A pod that asks for the spot nodes of any known provider |

  - title: Obstacles
    before: |
      An obstacle is a reason why the job [would never start](will-it-start.md). Use these lists in a `report` rule:

      ```yaml
      - name: fits-the-queue
        report: "workload.obstacles.queue.quota.filter(o, o.certain)"
        messageExpression: "item.message + '; ask in #gpu-quota for more'"
      ```
    fields:
      obstacles:
        about: >-
          The obstacles, by built-in policy and then by cause. A list is empty whenever the built-in rule would report
          nothing. A `NamespacedPolicy` cannot read this field.
        fields:
          job: The name of the pod set. It is empty if the obstacle is not about a single one.
          message: What the job asks for, what there is, and what to do. The webhook may answer with [a shorter message](answers.md).
          certain: Whether someone must edit something before the job can start.
          path: The path of the field to change.
