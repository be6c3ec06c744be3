import pickle

import pytest
from returns.result import Success

import loopfold as lf
from loopfold.adt import Const, OpCall
from tests.translators.rewrites.checks import nest

PROGRAM = nest("for i in range(N): A[i + 1] = A[i] * 2")


def steps(result):
    return [str(step) for step in result.unwrap().history]


def test_seq_stops_at_the_first_refusal():
    assert steps(lf.seq()(PROGRAM)) == []
    assert steps(lf.seq(lf.split("i", 2), lf.unroll("i_i"))(PROGRAM)) == [
        "split('i', 2)",
        "unroll('i_i')",
    ]
    refusal = lf.seq(lf.split("i", 2), lf.parallel("i_o"), lf.unroll("x"))(PROGRAM).failure()
    assert refusal.step == "parallel('i_o')"
    assert refusal.witness


def test_choice_takes_the_first_success_or_gives_every_reason():
    options = lf.parallel("i"), lf.split("i", 2), lf.split("i", 3)
    assert steps(lf.choice(*options)(PROGRAM)) == ["split('i', 2)"]
    reason = lf.choice(lf.parallel("i"), lf.unroll("i"))(PROGRAM).failure().reason
    assert "depend on each other" in reason
    assert "not a constant" in reason
    assert lf.choice()(PROGRAM).failure()


def test_attempt_undoes_all_of_a_refused_sequence():
    assert steps(lf.attempt(lf.seq(lf.split("i", 2), lf.parallel("i_o")))(PROGRAM)) == []


def test_repeat_ends_at_a_refusal_or_a_fixed_point():
    program = nest("for i in range(N): A[i] = 0\n" * 3)
    assert len(steps(lf.repeat(lf.split("i#0", 2))(program))) == 3
    assert steps(lf.repeat(lf.simplify())(program)) == []


@lf.rule
def commute(node):
    match node:
        case OpCall("multiply", (a, b)):
            return OpCall("multiply", (b, a))


@lf.rule
def count_up(node):
    match node:
        case OpCall("multiply", (a, Const(n))):
            return OpCall("multiply", (a, n + 1))


@lf.rule
def double_statements(statements: list):
    return statements * 2


@pytest.mark.parametrize(
    ("rule", "cause"),
    [(commute, "a cycle"), (count_up, "still changing"), (double_statements, "runaway growth")],
)
def test_repeat_reports_what_would_never_end(rule, cause):
    assert cause in lf.repeat(rule)(PROGRAM).failure().reason
    assert cause in lf.bottom_up(lf.repeat(rule))(PROGRAM).failure().reason


def test_any_callable_will_do_and_its_result_is_verified():
    def split_last(program):
        return lf.split(program.body[-1].var.name, 2)(program)

    for combine in (lf.seq, lf.choice, lf.attempt, lf.top_down, lf.bottom_up):
        assert steps(combine(split_last)(PROGRAM)) == ["split('i', 2)"]
    stray = lf.seq(lambda program: Success(program.with_body(program.body[0].body)))
    assert "i is not defined" in stray(PROGRAM).failure().reason


def test_mistakes_are_named():
    with pytest.raises(TypeError, match=r"simplify\(\.\.\.\)"):
        lf.seq(lf.simplify)
    with pytest.raises(TypeError, match="not list"):
        lf.seq([lf.simplify()])
    with pytest.raises(TypeError, match="must return a Result"):
        lf.seq(lambda program: program)(PROGRAM)
    assert "expected a Program" in lf.attempt(lf.simplify())(None).failure().reason


def test_strategies_are_data():
    strategy = lf.seq(lf.repeat(lf.simplify()), lf.top_down(lf.choice(commute, count_up)))
    assert repr(strategy) == "seq(repeat(simplify()), top_down(choice(commute, count_up)))"
    assert pickle.loads(pickle.dumps(strategy)) == strategy
    assert len({lf.seq(lf.simplify()), lf.seq(lf.simplify()), lf.choice(lf.simplify())}) == 2
