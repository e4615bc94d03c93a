apiVersion: v2
name: traingate
description: Admission webhook for JobSets, TrainJobs and training runtimes
type: application
version: 0.3.0
appVersion: 0.3.0
