"""Topology and claimed devices against generated jobs that the real Kueue admitted or did not, on empty nodes."""

import json
import lzma

import pytest

from tests.hardware import RECORDING, disagreements


@pytest.mark.parametrize("subject", ["racks", "devices"])
def test_none_that_it_admitted_is_reported_and_95_percent_of_the_others_are(subject):
    recorded = map(json.loads, lzma.decompress(RECORDING.read_bytes()).splitlines())
    verdicts = [verdict for verdict in recorded if verdict["namespace"].startswith(subject)]
    refused = sum(not verdict["admitted"] for verdict in verdicts)
    false_alarms, misses = disagreements(verdicts)
    assert min(refused, len(verdicts) - refused) > 25
    assert false_alarms == []
    assert len(misses) <= 0.05 * refused, misses
