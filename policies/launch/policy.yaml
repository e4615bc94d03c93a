apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: launch
spec:
  description: >-
    Warns if the pods would start and training would then hang, crash at once, do the wrong work or never end. It reads
    each container's variables, command and shell script, and knows torchrun, Accelerate, Open MPI, JAX and Ray.
  kinds: ["*"]
  validations:
    - {name: nodes, report: workload.obstacles.launch.nodes, action: Warn}
    - {name: processes, report: workload.obstacles.launch.processes, action: Warn}
    - {name: slots, report: workload.obstacles.launch.slots, action: Warn}
    - {name: tpu-slice, report: workload.obstacles.launch.tpuSlice, action: Warn}
    - {name: address, report: workload.obstacles.launch.address, action: Warn}
    - {name: rendezvous, report: workload.obstacles.launch.rendezvous, action: Warn}
    - {name: rank, report: workload.obstacles.launch.rank, action: Warn}
    - {name: dns, report: workload.obstacles.launch.dns, action: Warn}
    - {name: interface, report: workload.obstacles.launch.interface, action: Warn}
    - {name: variable, report: workload.obstacles.launch.variable, action: Warn}
    - {name: command, report: workload.obstacles.launch.command, action: Warn}
    - {name: option, report: workload.obstacles.launch.option, action: Warn}
    - {name: launcher, report: workload.obstacles.launch.launcher, action: Warn}
    - {name: sshd, report: workload.obstacles.launch.sshd, action: Warn}
    - {name: ray, report: workload.obstacles.launch.ray, action: Warn}
    - {name: sidecar, report: workload.obstacles.launch.sidecar, action: Warn}
    - {name: success-policy, report: workload.obstacles.launch.successPolicy, action: Warn}
    - {name: shared-memory, report: workload.obstacles.launch.sharedMemory, action: Warn}
    - {name: spot, report: workload.obstacles.launch.spot, action: Warn}
