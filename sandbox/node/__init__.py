"""A cluster with one real node: containerd, the kubelet, kube-proxy and CoreDNS. It needs root.

The node has a network, mounts, process ids and cgroups of its own. Nothing of it is reachable from the machine's
network or stays behind on the machine, and several nodes can run at once.
"""
