import pytest

import loopfold as lf
from loopfold.adt import (
    Alloc,
    Call,
    Const,
    If,
    Load,
    Map,
    OpCall,
    Param,
    Program,
    Store,
    Tensor,
    Var,
)
from loopfold.translators.analyses.accesses import accesses
from loopfold.translators.analyses.index_checks import unproved_limits
from loopfold.translators.analyses.sites import top_level
from loopfold.translators.analyses.verify import verify

A, C, T = (Tensor(name, "f32", (4,)) for name in "ACT")
i, j = Var("i"), Var("j")
ONE = Const(1, "f32")


def over(*body, assumes=()):
    return Program("f", (Param(A), Param(C, "out")), body, assumes)


def loop(var, *body, kind="serial"):
    return Map(var, 0, 4, kind, body)


def parsed(body, params="A: f32[N], I: i64[N], C: InOut[f32[N]]"):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    return lf.parse(f"def f({params}):\n{lines}").unwrap()


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (over(Store(C, (i,), ONE)), "i is not defined"),
        (over(Store(T, (0,), ONE), Alloc(T)), "T is not defined"),
        (over(loop(i, Store(T, (i,), ONE), Alloc(T))), "T is not defined"),
        (over(loop(i, Alloc(T)), Store(T, (0,), ONE)), "T is not defined"),
        (over(loop(i, loop(i, Store(C, (i,), ONE)))), "i is defined again"),
        (over(Alloc(T), loop(i, Alloc(T))), "T is defined again"),
        (over(loop(Var("A"))), "A is defined again"),
        (over(loop(Var("a b"))), "cannot be used as a name"),
        (over(Store(Tensor("C", "f32", (9,)), (0,), ONE)), "used as if it were C: f32[9]"),
        (over(Store(A, (0,), ONE)), "A is written but is read-only"),
        (over(Call("sort", (C,), (A,))), "A is written but is read-only"),
        (over(Store(C, (0,), Const(1, "f64"))), "must be f32, not f64"),
        (over(Store(C, (0, 0), ONE)), "takes 1 indices, not 2"),
        (over(Store(C, (ONE,), ONE)), "an index of C must be i64"),
        (over(Store(C, (0,), OpCall("add", (ONE, Const(1))))), "add does not take f32 and i64"),
        (over(If(ONE, [])), "a condition must be bool"),
        (over(loop(i, kind="quick")), "unknown kind 'quick'"),
        (over(Alloc(Tensor("T", "f32", (-1,)))), "negative size"),
        (over(Load(A, (0,))), "expected a statement"),
        (over(assumes=[OpCall("less", (j, Const(1)))]), "j is not defined"),
        ("def f(): pass", "expected a Program"),
    ],
)
def test_a_malformed_program_is_refused_with_the_cause(program, cause):
    assert cause in str(verify(program).failure())


def test_sibling_scopes_may_reuse_names():
    nest = loop(i, Alloc(T), Store(T, (i,), ONE), Store(C, (i,), Load(T, (i,))), kind="parallel")
    assert verify(over(nest, nest)).unwrap() == over(nest, nest)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for i in range(N):\n    C[i] = A[i + 1]", "A[i + 1] lies outside A: f32[N] at i=0, N=1"),
        ("for i in range(N):\n    C[i - 1] = 0", "C[i - 1] lies outside"),
        ("for i in range(N):\n    C[i] = where(i > 0, A[i - 1], 0)", "A[i - 1] lies outside"),
    ],
)
def test_an_access_that_must_leave_its_tensor_is_refused(body, cause):
    assert cause in str(verify(parsed(body)).failure())


@pytest.mark.parametrize(
    ("body", "checks"),
    [
        ("for i in range(N):\n    C[i] = A[i - 1] if i > 0 else 0", 0),
        ("for i in range(N):\n    if i > 0 and A[i - 1] > 0:\n        C[i] = 0", 0),
        ("for i in range(N):\n    C[i] = A[minimum(maximum(I[i], 0), N - 1)]", 0),
        ("for i in range(N):\n    C[i] = A[I[i]]", 2),
        ("assert N >= 4\nC[I[0] % 4] = 0", 0),
        ("C[0] = 0", 1),
        # The sum wraps for the largest i64, so it is not known to be above zero.
        ("assert N >= 1\nC[minimum(maximum(I[0], 0) + 1, N - 1)] = 0", 1),
    ],
)
def test_what_cannot_be_proved_is_left_for_run_time(body, checks):
    program = verify(parsed(body)).unwrap()
    found = accesses(*top_level(program))
    assert sum(len(unproved_limits(a.indices, a.tensor.shape, a.frames)) for a in found) == checks


@pytest.mark.parametrize("kind", ["parallel", "vector"])
@pytest.mark.parametrize(
    ("statements", "independent"),
    [
        (["C[i] = C[i] * 2"], True),
        (["C[0] += A[i]"], True),
        (["C[0] = maximum(A[i], C[0])"], True),
        (["if i % 2 == 1:", "    C[i] = C[i - 1]"], True),
        (["t = A[i]", "C[i] = t * t"], True),
        (["C[i] = C[i - 1]"], False),
        (["C[i - 1] = C[i]"], False),
        (["C[0] = A[i]"], False),
        (["C[0] += A[i]", "C[0] *= 2"], False),
        (["C[0] += A[i]", "C[i] = C[0]"], False),
        (["C[0] = A[i] - C[0]"], False),
        (["C[I[i]] += 1"], False),
        (["if C[0] < 9:", "    C[0] += A[i]"], False),
    ],
)
def test_a_loop_kind_is_a_checked_claim(kind, statements, independent):
    body = "\n    ".join([f"for i in {kind}(1, N):", *statements])
    refusal = verify(parsed(body)).swap().value_or(None)
    assert (refusal is None) == independent
    assert independent or refusal.witness.tensor == "C"


def test_a_witness_is_the_smallest_clash():
    refusal = verify(parsed("for i in parallel(3, N):\n    C[i] = C[i - 3]")).failure()
    assert str(refusal.witness) == (
        "C[3] is written at i=3 and would now be read first, at i=6 (with N=7)"
    )
