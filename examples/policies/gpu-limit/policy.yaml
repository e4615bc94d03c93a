apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: gpu-limit
spec:
  description: A container may ask for at most `maxGpus` GPUs.
  params: {maxGpus: 8}
  validations:
    - name: per-container
      forEach: workload.containers
      expression: >-
        quantity(string(item.spec.?resources.?limits[?'nvidia.com/gpu'].orValue(0))).asInteger() <= params.maxGpus
      messageExpression: "'%s asks for more than %d GPUs; use more pods instead'.format([item.name, params.maxGpus])"
      fieldPath: item.path + '.resources.limits'
