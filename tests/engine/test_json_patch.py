"""Patches share what they do not touch. The library, on a deep copy, says what each should give."""

import copy
import json

import jsonpatch
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from webhook.cel import EvalError, Meter
from webhook.workload.json_patch import apply_patches

SHARED = {"x": [1, 2]}
DOCUMENT = {"a": [SHARED, {"x": [3]}, SHARED], "b": SHARED}
POINTERS = st.sampled_from(["/a", "/a/0", "/a/1", "/a/0/x", "/a/1/x/0", "/a/2/x/1", "/b", "/b/x", "/b/x/0"])
OPERATIONS = st.fixed_dictionaries(
    {
        "op": st.sampled_from(["add", "remove", "replace", "move", "copy"]),
        "path": POINTERS,
        "from": POINTERS,
        "value": st.sampled_from([7, [8], [{"x": [9]}]]),
    }
)


@seed(16)
@settings(max_examples=600, deadline=None, database=None)
@given(st.lists(OPERATIONS, min_size=1, max_size=4))
def test_a_patch_gives_what_the_library_does_and_changes_neither_the_object_nor_itself(patch):
    document, unchanged = copy.deepcopy(DOCUMENT), copy.deepcopy(patch)
    try:
        patched = apply_patches(document, [patch], Meter())
    except EvalError:
        patched = None
    assert (document, patch) == (DOCUMENT, unchanged)
    try:
        expected = json.loads(json.dumps(DOCUMENT))
        for operation in patch:
            expected = jsonpatch.apply_patch(expected, [copy.deepcopy(operation)])
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
        # Where the library refuses, traingate may make an allowance.
        return
    assert patched == expected


def test_a_failed_test_takes_back_what_its_own_patch_did_and_nothing_else():
    kept = [{"op": "add", "path": "/b/x/0", "value": 0}]
    dropped = [{"op": "add", "path": "/b/x/0", "value": 5}, {"op": "test", "path": "/b/x/0", "value": 6}]
    patched = apply_patches(DOCUMENT, [kept, dropped], Meter())
    assert patched["b"] == {"x": [0, 1, 2]}
    assert patched["a"] is DOCUMENT["a"]
