"""All of the policy `pod-admission`: what the admission plugins have against a pod. Start at finder.py."""
