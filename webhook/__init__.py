"""traingate: an admission webhook and CI checker for ML training objects. These modules are not a public API."""

__version__ = "0.3.0"
