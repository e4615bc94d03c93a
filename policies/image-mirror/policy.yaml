apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata: {name: image-mirror}
spec:
  description: >-
    Rewrites each image whose registry is a key of `mirrors`, so that it is pulled from under that key's value. An image
    that names no registry is from `docker.io`. A runtime that is already stored needs an edit, since a TrainJob can set
    only one image.
  kinds: ["*"]
  enabled: false
  params: {mirrors: {}}
  variables:
    - {name: prefixes, expression: "params.mirrors.transformMap(from, to, to.endsWith('/') ? to : to + '/')"}
  mutations:
    - name: rewrite
      forEach: >-
        workload.images.filter(image, image.registry in params.mirrors &&
          !variables.prefixes.exists(from, to, image.text.startsWith(to)))
      jsonPatch: >-
        [JSONPatch{op: 'replace', path: item.pointer,
          value: variables.prefixes[item.registry] + item.repository + item.version}]
