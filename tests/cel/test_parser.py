"""The corners of CEL's grammar. What expressions evaluate to is compared with Kubernetes in test_recorded.py."""

import pytest

from webhook.cel import CompileError
from webhook.cel.parser import parse


def written_out(node):
    """Operators first, as in Lisp."""
    if not node.children and node.kind in ("name", "literal"):
        return str(node.value)
    operator = node.value if node.kind in ("binary", "select") else node.kind
    return f"({' '.join([operator, *map(written_out, node.children)])})"


@pytest.mark.parametrize(
    ("source", "tree"),
    [
        ("a || b && c < d + e * !f.g", "(or a (and b (< c (+ d (* e (not (g f)))))))"),
        ("a - b - c", "(- (- a b) c)"),
        ("a && b && c", "(and a b c)"),
        ("a ? b : c ? d : e", "(conditional a b (conditional c d e))"),
        ("a -1", "(- a 1)"),
        ("-9223372036854775808", "-9223372036854775808"),
        ("- 1", "(negate 1)"),
        ("!!!a", "(not a)"),
        ("!(!a)", "(not (not a))"),
        ("nullable in[index,]", "(in nullable (list index))"),
        ("a.if // b\n.c", "(c (if a))"),
        ("'//' + r'\\'", "(+ // \\)"),
        ("!" * 50_000 + "a", "a"),
        ("(" * 250 + "a" + ")" * 250, "a"),
    ],
    ids=lambda text: text[:30],
)
def test_the_tree(source, tree):
    assert written_out(parse(source)) == tree


@pytest.mark.parametrize(
    ("source", "message", "offset"),
    [
        ("", "ends too early", 0),
        ("f(a, \n", "ends too early", 4),
        ("f(a,)", "unexpected ')'", 4),
        ("[,1]", "unexpected '1'", 2),
        ("a index", "unexpected 'index'", 2),
        ("a and b", "CEL writes &&", 2),
        ("a = b", "CEL writes ==", 2),
        ("a ? b ? c : d : e", "unexpected '?'", 6),
        ("a.?b()", "unexpected '('", 4),
        ("a + 'b\n'", "not closed", 4),
        ("a + if", "reserved word", 4),
        ("a.in", "cannot follow a dot", 2),
        ("-1u", "unexpected 'u'", 2),
        ("9223372036854775808", "does not fit", 0),
        ("1e999", "too large", 0),
        ("(" * 50_000, "nested more than 250 deep", 250),
        ("!-" * 20_000 + "a", "nested more than 250 deep", 40_000),
        ("a?b:" * 20_000 + "c", "nested more than 250 deep", 79_000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_place(source, message, offset):
    with pytest.raises(CompileError) as raised:
        parse(source)
    assert message in raised.value.message
    assert raised.value.offset == offset
