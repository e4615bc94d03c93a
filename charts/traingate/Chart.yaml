apiVersion: v2
name: traingate
description: Admission webhook for JobSets, TrainJobs and training runtimes
type: application
version: 0.1.0
appVersion: 0.1.0
