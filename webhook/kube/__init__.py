"""What Kubernetes does with names, quantities, pods and JSON. It needs no schema, no cluster and no CEL."""
