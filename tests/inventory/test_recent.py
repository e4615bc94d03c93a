import time

import pytest

from webhook.cluster.interface import ReadFailed
from webhook.cluster.recent import RecentAnswers


def fail():
    raise ReadFailed("the API server is down")


def test_an_old_answer_serves_in_an_outage_but_an_absence_does_not(monkeypatch):
    recent = RecentAnswers(60)
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    recent.get("jobs", lambda: "served")
    recent.get("widgets", lambda: None)
    assert recent.get("widgets", lambda: "served") is None
    monkeypatch.setattr(time, "monotonic", lambda: 10)
    assert recent.get("jobs", lambda: "changed") == "served"
    with pytest.raises(ReadFailed):
        recent.get("widgets", fail)
    monkeypatch.setattr(time, "monotonic", lambda: 100)
    assert recent.get("jobs", fail) == "served"
