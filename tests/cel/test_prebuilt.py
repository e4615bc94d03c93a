"""What the build generates spares a run the slow work, and changes no result."""

import lark
import pytest

import hatch_build
from webhook.cel import CompileError, compile_expression, parser, prebuilt
from webhook.cel.loading import compile_with_tree
from webhook.kinds.loading import builtin_kinds, optional_kinds
from webhook.policy.loading import builtin_policies


def contents(tree):
    return [(node.kind, node.offset, type(node.value), node.value, node.depth, node.size) for node in tree.walk()]


def refuse(*arguments):
    pytest.fail(f"the build should have done this work: {str(arguments)[:200]}")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    hatch_build.generate(folder)
    return folder


@pytest.fixture
def use(monkeypatch):
    """Makes the parser start afresh, with this folder in place of the package's own."""
    parser._parser.cache_clear()
    yield lambda folder: monkeypatch.setattr(prebuilt, "FOLDER", folder)
    parser._parser.cache_clear()


def test_each_built_in_expression_has_the_tree_that_the_grammar_gives(built, use, monkeypatch):
    use(built)
    sources = set()
    find_tree = prebuilt.find_tree
    monkeypatch.setattr(prebuilt, "find_tree", lambda source: sources.add(source) or find_tree(source))
    # A built-in expression is compiled when it is first used, and here none is used.
    monkeypatch.setattr("webhook.policy.expressions.DeferredProgram", lambda _, compile_now: compile_now())
    for load in (builtin_policies, builtin_kinds, optional_kinds):
        load.__wrapped__()
    assert len(sources) > 200
    assert [source for source in sources if find_tree(source) is None] == []
    for source in sources:
        assert contents(find_tree(source)) == contents(parser.parse(source))


@pytest.mark.parametrize("source", ["1u", "b'a'", "1.0", "-0.0", "-9223372036854775808", "[?a, null, true]", "'é'"])
def test_a_literal_keeps_its_type(source, use, tmp_path):
    use(tmp_path)
    tree = parser.parse(source)
    prebuilt.write_trees({source: tree}, tmp_path)
    assert repr(contents(compile_with_tree(source, {"a": None}, ())[1])) == repr(contents(tree))


def test_a_users_expression_is_parsed_with_the_stored_tables(built, use, monkeypatch):
    use(built)
    monkeypatch.setattr(parser, "build_parser", refuse)
    assert parser.parse("mine + 1").value == "+"
    with pytest.raises(CompileError, match="CEL writes &&"):
        parser.parse("mine and yours")


def test_tables_of_another_grammar_are_not_used(built, use, monkeypatch):
    use(built)
    grammar = parser.read_grammar() + '\n%ignore "@"\n'
    monkeypatch.setattr(parser, "read_grammar", lambda: grammar)
    assert parser.parse("mine @").value == "mine"


def test_tables_of_another_release_of_lark_are_not_used(built, use, monkeypatch):
    use(built)
    monkeypatch.setattr(lark, "__version__", "99.0")
    monkeypatch.setattr(lark.Lark, "load", refuse)
    assert parser.parse("mine").value == "mine"


def test_a_source_tree_that_was_never_built_parses_and_writes_nothing(use, tmp_path):
    use(tmp_path / "generated")
    assert compile_expression("1 + 2", {}).evaluate({}) == 3
    assert list(tmp_path.iterdir()) == []
