"""All of the policy `queue`: why Kueue would never admit a job. Start at finder.py."""
