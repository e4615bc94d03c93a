"""Which lives are run. LIVES=20000 runs that many in each test, and FIRST_LIFE=123 starts at another seed."""

import os
from pathlib import Path


def batches(default, count):
    first, lives = int(os.environ.get("FIRST_LIFE", "0")), int(os.environ.get("LIVES", default))
    return [range(first + offset, first + lives, count) for offset in range(min(count, lives))]


def replay(seed, test_file):
    return f"FIRST_LIFE={seed} LIVES=1 pytest tests/stateful/{Path(test_file).name}"
