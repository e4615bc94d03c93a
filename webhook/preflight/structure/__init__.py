"""All of the policy `pod-structure`: what the API server has against a Job and its Pods. Start at finder.py.

Fields are taken as written, so each rule allows for the default that the API server would fill in. A rule that some
release or feature gate relaxes is left out, and so are fields that Kubernetes 1.34 drops unless a gate is switched on.
"""
