"""The generators of the look-up pages. `make lint` checks that the pages themselves are current."""

import click
import pytest
from prometheus_client import Counter

from scripts import commands_page, config_page, metrics_page, values_page, view_page
from scripts.markdown import DescriptionError


def config_schema(**key):
    item = {"type": "object", "required": ["key"], "properties": {"key": {"enum": ["a", "b"], **key}}}
    return {"properties": {"pools": {"description": "Pools.", "type": "array", "items": item}}}


def test_a_config_key_inside_a_list_needs_a_description():
    page = config_page.render(config_schema(description="See docs/reference/kinds.md."))
    assert "| `pools[].key` | `a`, `b` (required) | See [kinds.md](kinds.md). |" in page
    with pytest.raises(DescriptionError, match=r"pools\[\]\.key has no description"):
        config_page.render(config_schema())


def values_schema(*keys):
    return {"properties": {"image": {"properties": {key: {} for key in keys}}}}


def test_a_chart_value_is_described_by_the_comment_directly_above_it():
    page = values_page.render("# A heading.\nimage:\n  # The tag,\n  # or none.\n  tag: v1\n", values_schema("tag"))
    assert '| `image.tag` | `"v1"` | The tag, or none. |' in page


@pytest.mark.parametrize("rest", ["  digest: ''\n", ""], ids=["in values.yaml", "only in the schema"])
def test_a_chart_value_needs_a_description(rest):
    with pytest.raises(DescriptionError, match=r"image\.digest has no description"):
        values_page.render(f"image:\n  # The tag.\n  tag: v1\n{rest}", values_schema("tag", "digest"))


def test_a_metric_and_an_alert_need_a_description():
    with pytest.raises(DescriptionError, match="calls_total has no description"):
        metrics_page.metric_row(Counter("calls", "", registry=None))
    with pytest.raises(DescriptionError, match="Down has no description"):
        list(metrics_page.alert_rows("- alert: Down\n  for: 2m\n  labels: {severity: critical}\n"))


def commands(docstring="Runs.", **flag):
    command = click.Command("run", help=docstring, short_help="Run.", params=[click.Option(["--size"], **flag)])
    return click.Group(commands=[command], help="All of them.")


def test_a_flag_needs_a_description():
    page = commands_page.render(commands(help="A <size>.", default=2, show_default=True))
    assert "| `--size INTEGER` | A &lt;size>. Default: `2`. |" in page
    with pytest.raises(DescriptionError, match="traingate run --size TEXT has no description"):
        commands_page.render(commands())


@pytest.mark.parametrize("indent", ["    ", ""], ids=["before Python 3.13", "from Python 3.13"])
def test_a_docstring_gives_the_same_text_however_it_is_indented(indent):
    docstring = f"Runs\n{indent}a job.\n\n{indent}\b\n{indent}run a\n{indent}  run b\n{indent}"
    page = commands_page.render(commands(docstring, help="A size."))
    assert "Runs a job.\n\n```text\nrun a\n  run b\n```" in page


def test_the_page_of_commands_does_not_depend_on_the_terminal(monkeypatch):
    pages = set()
    for columns in ("40", "200"):
        monkeypatch.setenv("COLUMNS", columns)
        pages.add(commands_page.generate())
    assert len(pages) == 1


PODS = {"about": "Pods.", "fields": {"count": "How many."}}
SHAPES = {"pods": [{"count": None}], "first": {"count": None}}
FIRST = {"about": "The first.", "itemOf": "pods"}


def view(fields, shapes):
    return view_page.render({"introduction": "# View", "sections": [{"title": "All", "fields": fields}]}, shapes)


def test_a_field_of_an_item_has_a_row():
    assert "| `pods[].count` | How many. |" in view({"pods": PODS, "first": FIRST}, SHAPES)


@pytest.mark.parametrize(
    ("fields", "shapes", "problem"),
    [
        ({}, {"kind": None}, "workload.kind has no description"),
        ({"kind": ""}, {"kind": None}, "workload.kind has no description"),
        ({"kind": "The kind."}, {}, "workload.kind does not exist"),
        ({"pods": "Pods."}, {}, "workload.pods[].count has no description"),
        ({}, {"pods": [{}], "first": {}}, "workload.pods[].count does not exist"),
        ({}, {"first": {"count": None, "gpus": None}}, "workload.first.gpus has no description"),
    ],
)
def test_the_descriptions_must_cover_exactly_the_fields_of_the_view(fields, shapes, problem):
    with pytest.raises(DescriptionError) as raised:
        view({"pods": PODS, "first": FIRST} | fields, SHAPES | shapes)
    assert problem in str(raised.value)
