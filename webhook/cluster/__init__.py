"""What the engine may ask of a cluster, answered by a live one or from files."""
