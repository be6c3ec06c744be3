"""The strategies on trees that are not programs: made by `@data`, and written by hand."""

from dataclasses import dataclass

import pytest
from pyrsistent import pmap, pset
from returns.pipeline import flow
from returns.pointfree import bind, lash
from returns.result import Failure, Success

import loopfold as lf
from loopfold.adt import Body, Map, Store, Tensor, Var, data, fold


@data
class Term:
    head: object
    parts: tuple = ()


@dataclass
class ByHand:
    head: object
    parts: tuple = ()

    def children(self):
        return self.parts

    def rebuild(self, children):
        return ByHand(self.head, tuple(children))


@pytest.fixture(params=[Term, ByHand])
def make(request):
    kind = request.param  # A rule's fingerprint reads all that it holds, so not `request`.
    return lambda head, *parts: kind(head, parts)


def shown(result):
    def combine(node, parts):
        return f"({node.head.join(parts)})" if parts else repr(node.head)

    return fold(result.unwrap(), combine)


@lf.rule
def add_up(node):
    if node.head == "+" and not any(part.parts for part in node.parts):
        return type(node)(sum(part.head for part in node.parts))
    return None


@lf.rule
def distribute(node):
    if node.head == "*" and node.parts[1].head == "+":
        factor, total = node.parts
        return type(node)("+", tuple(type(node)("*", (factor, part)) for part in total.parts))
    return None


def test_each_traversal_has_its_order(make):
    tree = make("+", make("+", make(1), make(2)), make("+", make(3), make(4)))
    assert shown(lf.once(add_up)(tree)) == "(3+(3+4))"
    assert shown(lf.top_down(add_up)(tree)) == "(3+7)"
    assert shown(lf.bottom_up(add_up)(tree)) == shown(add_up(tree)) == "10"
    assert shown(lf.repeat(lf.once(add_up))(tree)) == "10"
    assert str(lf.once(distribute)(tree).failure()) == "once(distribute): no rule matches"


def test_innermost_reaches_a_normal_form(make):
    tree = make("*", make(2), make("+", make(3), make("+", make(4), make(5))))
    assert shown(lf.bottom_up(distribute)(tree)) == "((2*3)+(2*(4+5)))"
    assert shown(lf.innermost(distribute)(tree)) == "((2*3)+((2*4)+(2*5)))"


def test_once_rewrites_one_use_of_a_shared_node(make):
    shared = make("+", make(1), make(2))
    assert shown(lf.once(add_up)(make("*", shared, shared))) == "(3*(1+2))"


def test_a_change_of_type_is_a_change_and_an_equal_copy_is_none(make):
    @lf.rule
    def to_float(node):
        return None if node.parts else make(float(node.head))

    tree = make("+", make(1), make(1.0))
    for strategy in (lf.innermost(to_float), lf.repeat(to_float), lf.once(to_float)):
        assert shown(strategy(tree)) == "(1.0+1.0)"


def test_neither_depth_nor_sharing_is_a_limit(make):
    tree = make(1)
    for _ in range(2000):
        tree = make("+", tree, tree)
    for strategy in (lf.innermost(add_up), lf.repeat(add_up), lf.choice(distribute, add_up)):
        assert strategy(tree).unwrap().head == 2**2000
    assert lf.top_down(distribute)(tree).unwrap() is tree
    assert isinstance(lf.once(distribute)(tree), Failure)


@pytest.mark.parametrize("strategy", [lf.innermost, lf.repeat])
@pytest.mark.parametrize(
    "endless",
    [
        lambda node: node.rebuild(node.parts[::-1]),
        lambda node: node.rebuild(node.parts * 2),
        lambda node: None if node.parts else type(node)(node.head + 1),
    ],
)
def test_what_would_never_end_is_refused(make, strategy, endless):
    reason = strategy(lf.rule(endless))(make("+", make(1), make(2))).failure().reason
    assert any(cause in reason for cause in ("cycle", "runaway", "still changing"))


def test_plain_functions_and_returns_compose_with_strategies(make):
    def negate(node):
        return Failure("not a number") if node.parts else Success(make(-node.head))

    tree = make("+", make(1), make(2))
    assert shown(lf.bottom_up(lf.choice(add_up, negate))(tree)) == "-3"
    recovered = flow(tree, lf.once(distribute), lash(lambda _: add_up(tree)), bind(negate))
    assert shown(recovered) == "-3"
    assert str(lf.seq(negate)(tree).failure()).endswith("not a number")
    assert "expected a Program" in lf.bottom_up(lf.simplify())(tree).failure().reason


def test_a_bare_statement_is_rewritten_unverified():
    store = Store(Tensor("A", "i64", (4,)), (Var("i"),), Var("undefined"))

    @lf.rule
    def open_twice(loop: Map):
        return loop.body * 2

    assert open_twice(Map(Var("i"), 0, 4, "serial", [store])).unwrap() is Body([store, store])


def test_within_rewrites_a_bare_statement_in_its_context():
    @lf.rule
    def count_loops(store: Store, context):
        return Store(store.tensor, (Var("undefined"),), len(context.loops))

    def loops(index, value):
        tensor = Tensor("A", "i64", (4,))
        inner = Map(Var("j"), 0, Var("N"), "serial", [Store(tensor, (index,), value)])
        return Map(Var("i"), 0, 9, "serial", [Store(tensor, (Var("i"),), 0), inner])

    assert lf.within("j", count_loops)(loops(0, 0)).unwrap() is loops(Var("undefined"), 2)
    assert "not defined" in lf.within("j", lf.simplify())(loops(0, 0)).failure().reason


def test_innermost_names_a_cycle():
    swap = lf.rule(lambda node: node.rebuild(node.parts[::-1]))
    assert lf.innermost(swap)(Term("+", (Term(1), Term(2)))).failure().reason.startswith("a cycle")


def test_persistent_maps_and_sets_in_fields_keep_their_types():
    for holding in (lambda value: pmap({"a": value}), lambda value: pset([value])):
        assert Term(holding(1)) is Term(holding(1)) is not Term(holding(1.0))


@pytest.mark.parametrize("role", [3, lf.Sequential, lf.Loads("x")])
def test_a_view_that_gives_no_role_is_named(role):
    with pytest.raises(TypeError, match=r"a role or None|takes a Place"):
        lf.InlineTranslator(lambda node: role)(Term(1))
