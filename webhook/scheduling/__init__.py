"""Spot scheduling as algebra on pod specs."""
