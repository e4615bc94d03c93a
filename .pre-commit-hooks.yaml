- id: traingate
  name: traingate
  description: Judge JobSets, TrainJobs and training runtimes as the cluster would.
  entry: traingate check --skip-other-files --force-exclude
  language: python
  files: (\.(?i:ya?ml|json|tpl)|(^|/)Kustomization)$
  # One run, so that a TrainJob meets the runtime in another file.
  require_serial: true
- id: traingate-render
  name: traingate (rendered)
  description: The same, for the overlays and charts that the changed files are part of too.
  entry: traingate check --skip-other-files --force-exclude --render
  language: python
  # Any file may be the input of a generator or a template, so the hook is given all that changed.
  require_serial: true
