"""An audit's findings as the PolicyReports of wgpolicyk8s.io, which Policy Reporter shows."""
