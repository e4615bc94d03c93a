"""The `launch` policy: the pods would start, and training would hang, crash at once, do the wrong work or never end.

It judges what `webhook.launch` has worked out. No rule speaks of a value that is unknown there.
"""
