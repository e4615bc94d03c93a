# Every policy of the pack, with params under which the samples are admitted.
apiVersion: traingate.dev/v1alpha1
kind: Config
policies:
  allowed-registries: {enabled: true, params: {allowed: [ghcr.io, docker.io, mirror.example.com]}}
  no-latest: {enabled: true}
  image-mirror: {enabled: true, params: {mirrors: {ghcr.io: mirror.example.com/ghcr}}}
  required-labels: {enabled: true, params: {labels: {}}}
  gpu-cap: {enabled: true, params: {maximum: 4096}}
  default-queue: {enabled: true}
  default-time-limits: {enabled: true}
  shared-memory: {enabled: true}
  spot-restarts: {enabled: true}
