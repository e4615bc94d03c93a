apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata: {name: no-latest}
spec:
  description: >-
    Every image must have a digest, or a tag that is not in `movingTags`. No tag means `latest`. Otherwise the pods of
    one job can run different code, and a restart can change it.
  kinds: ["*"]
  enabled: false
  params: {movingTags: [latest]}
  validations:
    - name: tag
      forEach: workload.images
      expression: "item.digest != '' || !((item.tag == '' ? 'latest' : item.tag) in params.movingTags)"
      messageExpression: "'image %s may change mid-run; give it a version tag or a digest'.format([item.text])"
