"""A request, policies and a cluster to ask go in; a verdict comes out. No I/O."""

from webhook.engine.phases import mutate, review, validate
from webhook.engine.verdict import Finding, Request, Verdict

__all__ = ["Finding", "Request", "Verdict", "mutate", "review", "validate"]
