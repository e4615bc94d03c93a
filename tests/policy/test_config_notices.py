"""Settings that Config allows, but that can hardly be what was meant."""

import pytest

from tests.reviewing import rules

SERVING = {"namespaces": ["serving-*"], "preemption": {"defaultMode": "prevent"}}


def notices(settings):
    return [notice for notice in rules(settings).notices if "config.json" in notice]


@pytest.mark.parametrize(
    ("settings", "notice"),
    [
        ({"policies": {"no-latest": {"action": "Deny"}}}, "'no-latest' is off by default, so these settings do"),
        (
            {"preemption": {"allowedModes": ["constrain"]}, "overrides": [SERVING]},
            "defaultMode prevent is not among allowedModes, which are constrain here",
        ),
    ],
)
def test_such_a_setting_gets_a_notice(settings, notice):
    (said,) = notices(settings)
    assert notice in said


def test_a_policy_that_one_override_switches_on_may_have_settings_at_the_top():
    on = {"namespaces": ["a"], "policies": {"no-latest": {"enabled": True}}}
    assert not notices({"policies": {"no-latest": {"action": "Warn"}}, "overrides": [on]})
