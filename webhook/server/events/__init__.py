"""Tells a stored job's warnings in Events, since SDKs and GitOps tools show nobody the warnings of a review.

`jobs.py` follows the jobs, `warnings.py` says what to tell of one, `recorder.py` writes that, and `controller.py` sets
the pace. No review has a part in it, so neither a dry run nor a forged review makes an Event.
"""
