"""Makes the files that are generated."""
