"""What each container of a workload would run, worked out from the manifest alone. Nothing here is ever executed.

`pods` says what controllers give the pods, `variables` does what the kubelet does, `scripts` follows a shell script,
and `launchers` reads the options of torchrun and the like. `containers` joins them, and is the place to start.
The `launch` policy, which judges the result, is in `preflight/launch/`.
"""
