import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox import ROOT
from webhook.manifests.document import InputError
from webhook.manifests.files import find_files
from webhook.manifests.reading import read_documents, read_objects
from webhook.manifests.writing import to_yaml


def number(digits):
    """Go prints a large double without an exponent."""
    return int(digits) if -(2**63) <= int(digits) < 2**63 else float(digits)


ROWS = [json.loads(line, parse_int=number) for line in (ROOT / "tests/data/yaml.jsonl").read_text().splitlines()]
RECORDED = {row["name"]: row for row in ROWS}
# kubectl reads these, but drops part of the file.
REFUSED_BY_US = {"end-marker-then-content"}
OBJECT = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"


@pytest.mark.parametrize("name", RECORDED)
def test_as_kubectl_1_34_read_it(name, write):
    row = RECORDED[name]
    file = str(write("a.yaml", row["text"].encode() if "text" in row else base64.b64decode(row["base64"])))
    if row.get("error") or name in REFUSED_BY_US:
        with pytest.raises(InputError) as raised:
            read_objects(file)
        assert raised.value.line
    else:
        (document,) = read_objects(file)
        assert json.dumps(document.value.get("x"), sort_keys=True) == json.dumps(row["x"], sort_keys=True)


def test_lines_count_from_the_top_of_the_file_through_lists_and_empty_documents(write):
    text = f"# Source: a\n---\n---\n{OBJECT}---\napiVersion: v1\nkind: PodList\nitems:\n- metadata:\n    name: b\n"
    first, second = read_objects(str(write("a.yaml", text.replace("\n", "\r\n").encode("utf-16"))))
    assert (first.line(), first.line(("metadata", "name"))) == (4, 6)
    assert (second.value["kind"], second.line(("metadata", "name"))) == ("Pod", 12)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["x: |\n  é\n  b\n", '{\n"x": "é\\nb\\n"\n}\n'])
def test_a_file_saved_on_windows_is_read_like_any_other(text, encoding):
    (document,) = read_documents("f", text.replace("\n", "\r\n").encode(encoding))
    assert (document.value, document.remarks) == ({"x": "é\nb\n"}, ())


@pytest.mark.parametrize(("value", "lines"), [(b"Zo\xeb", [2]), ("Zo\ufffd".encode(), [])])
def test_only_bytes_that_are_not_utf_8_are_remarked_on(value, lines):
    (document,) = read_documents("f", b"a: 1\nb: " + value)
    assert [remark.line for remark in document.remarks] == lines


def test_a_duplicate_key_is_remarked_on_and_a_merge_override_is_not():
    (document,) = read_documents("f", b"a: &a {x: 1}\nb: {<<: *a, x: 2}\nc: 1\nc: 2\n")
    assert document.value == {"a": {"x": 1}, "b": {"x": 2}, "c": 2}
    assert [remark.line for remark in document.remarks] == [4]


@pytest.mark.parametrize("template", ["x: {{ .Values.x }}\n", "{{- if .Values.x }}\nx: 1\n{{- end }}\n"])
def test_an_unrendered_helm_template_is_named_as_one(template):
    with pytest.raises(InputError, match="helm template") as raised:
        read_documents("f", (OBJECT + template).encode())
    assert raised.value.line == 4


def test_documents_divided_by_bare_carriage_returns_are_refused_for_that():
    with pytest.raises(InputError, match="bare CR"):
        read_documents("f", f"{OBJECT}---\n{OBJECT}".replace("\n", "\r").encode())


def test_folders_are_walked_in_order_without_gits_folder_or_cycles(write, tmp_path):
    for name in ("b.yml", "a/z.JSON", ".git/c.yaml", ".d.yaml", "notes.txt"):
        write(name, OBJECT)
    (tmp_path / "a/up").symlink_to(tmp_path)
    assert find_files(str(tmp_path)).files == [f"{tmp_path}/{name}" for name in (".d.yaml", "a/z.JSON", "b.yml")]


AMBIGUOUS = ["y", "No", "0644", "0o7", "1e3", "1_0", "12:30", "2025-01-01", "~", "<<", "=", ".inf", "---", "a\n---\nb"]
TEXT = st.sampled_from(AMBIGUOUS) | st.text() | st.text(" \n\t#:-.'\"a1")
NUMBERS = st.integers(-(2**63), 2**63 - 1) | st.floats(-1e9, 1e9).filter(lambda number: not number.is_integer())
VALUES = st.recursive(st.none() | st.booleans() | NUMBERS | TEXT, lambda v: st.lists(v) | st.dictionaries(TEXT, v))


@given(VALUES)
def test_what_is_written_reads_back_the_same(value):
    (document,) = read_documents("f", to_yaml({"x": value}).encode())
    assert json.dumps(document.value["x"]) == json.dumps(value)
