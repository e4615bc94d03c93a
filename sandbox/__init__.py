"""A real API server and a real webhook on loopback, for the tests, the benchmarks, `make demo` and `make sandbox`."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
