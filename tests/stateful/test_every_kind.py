"""Random histories of each kind: there is no way round and no trap, and what was applied is what is stored.

`lives.py` makes the writes, and `model.py` says what each must come to. `seeds.py` says how to run more of them.
"""

import collections

import pytest

from tests.stateful import seeds
from tests.stateful.kinds import KINDS
from tests.stateful.lives import Life, shortest_history
from tests.stateful.model import Write


# The seed chooses the kind, so each batch has the lives of one.
@pytest.mark.parametrize("batch", seeds.batches(default=150, count=len(KINDS)), ids=lambda b: Life(b[0]).kind.name)
def test_each_write_is_answered_and_stored_as_the_model_says(batch):
    stored = collections.Counter()
    for seed in batch:
        life = Life(seed)
        if fault := next(life.run(life.plan), None):
            pytest.fail(f"{seeds.replay(seed, __file__)}\n{shortest_history(seed, fault.headline)}", pytrace=False)
        stored += life.stored_writes
    # Next to nothing in a TrainJob can be edited.
    shown = [Write.STOP] if life.kind.name == "TrainJob" else [Write.STOP, Write.EDIT]
    assert min(stored[write] for write in shown) >= len(batch) // 4, "too few writes were stored to show anything"
