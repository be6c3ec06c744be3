from collections.abc import Sequence

import pytest

import loopfold as lf
from loopfold.adt import Body, Const, Expr, Load, Map, OpCall, Step, Stmt, Store, Var
from loopfold.testing import assert_equivalent
from tests.translators.rewrites.checks import nest, rewritten


@lf.rule
def double_by_adding(node: Expr) -> Expr | None:
    match node:
        case OpCall("multiply", (x, Const(2))):
            return OpCall("add", (x, x))
    return None


@lf.rule
def halve_factor(node):
    match node:
        case OpCall("multiply", (x, Const(n))) if n > 2 and n % 2 == 0:
            return OpCall("multiply", (OpCall("multiply", (x, n // 2)), 2))


@lf.rule
def peel_first(node: Map):
    if node.start is Const(0) and node.stop is Const(4):
        first = lf.substitute(Body(node.body), {node.var: 0})
        return [*first.statements, Map(node.var, 1, node.stop, node.kind, node.body)]
    return None


@lf.rule
def drop_repeated_store(statements: Sequence[Stmt]):
    match statements:
        case [Store(_, _, Const()) as a, b, *rest] if a is b:
            return [a, *rest]
    return None


def test_a_rule_applies_everywhere_and_is_marked_as_not_proved():
    after = rewritten(nest("for i in range(N): A[i] = X[i] * 2 * 2"), double_by_adding)
    assert after == nest("for i in range(N): A[i] = (X[i] + X[i]) + (X[i] + X[i])")
    assert after.history == (Step("double_by_adding", proved=False),)


def test_a_statement_may_become_several_and_a_list_another():
    after = rewritten(nest("for i in range(4): A[i] = i"), peel_first)
    assert after == nest("A[0] = 0\nfor i in range(1, 4): A[i] = i")
    program = nest("if N > 1:\n A[0] = 1\n A[0] = 1\n A[0] = 1")
    assert rewritten(program, lf.repeat(drop_repeated_store)) == nest("if N > 1: A[0] = 1")


def test_top_down_enters_a_replacement_and_bottom_up_does_not():
    program = nest("A[0] = B[0] * 8")
    assert lf.top_down(halve_factor)(program).unwrap() == nest("A[0] = B[0] * 2 * 2 * 2")
    assert lf.bottom_up(halve_factor)(program).unwrap() == nest("A[0] = B[0] * 4 * 2")


def test_within_a_traversal_strategies_act_on_one_node():
    program = nest("A[0] = B[0] * 4\nA[1] = B[1] * 2")
    both = lf.bottom_up(lf.seq(halve_factor, double_by_adding))
    assert both(program).unwrap() == nest("A[0] = B[0] * 2 + B[0] * 2\nA[1] = B[1] * 2")
    either = lf.bottom_up(lf.choice(halve_factor, double_by_adding))
    assert either(program).unwrap() == nest("A[0] = B[0] * 2 * 2\nA[1] = B[1] + B[1]")


def test_a_rule_that_matches_nowhere_succeeds_and_gives_way_in_a_choice():
    program = nest("A[0] = B[0] * 2")
    assert peel_first(program).unwrap() == program
    assert lf.choice(peel_first, double_by_adding)(program).unwrap() == nest("A[0] = B[0] + B[0]")


def test_top_down_ends_when_a_node_turns_up_in_its_own_replacement():
    wrap = lf.rule(lambda node: OpCall("add", (node, 0)) if isinstance(node, Load) else None)
    assert lf.top_down(wrap)(nest("A[0] = B[0]")).unwrap() == nest("A[0] = B[0] + 0")


def test_top_down_reports_a_descent_that_never_ends():
    @lf.rule
    def deepen(node: Const):
        return OpCall("subtract", (node.value + 1, 1))

    assert "runaway growth" in lf.top_down(deepen)(nest("A[0] = 1")).failure().reason


@pytest.mark.parametrize(
    ("replacement", "cause"),
    [
        (Var("nowhere"), "nowhere is not defined"),
        (Const(1.0, "f32"), "gave the f32"),
        (3, "gave 3 in place of"),
    ],
)
def test_an_ill_formed_result_is_refused(replacement, cause):
    broken = lf.rule(lambda node: replacement if isinstance(node, Load) else None)
    assert cause in broken(nest("A[0] = B[0]")).failure().reason


def test_a_wrong_rule_is_accepted_and_then_caught_by_testing():
    wrong = lf.rule(lambda node: node.args[0] if isinstance(node, OpCall) else None)
    program = nest("A[0] = B[0] - 1")
    with pytest.raises(AssertionError, match=r"A\[0\] was"):
        assert_equivalent(program, wrong(program))
