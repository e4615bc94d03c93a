- id: traingate
  name: traingate
  description: Judge JobSets, TrainJobs and training runtimes as the cluster would.
  entry: traingate check --skip-other-files
  language: python
  files: \.(ya?ml|json)$
  # One run, so that a TrainJob meets the runtime in another file.
  require_serial: true
