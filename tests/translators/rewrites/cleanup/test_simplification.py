from random import Random

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import OpCall, Store
from loopfold.testing import assert_equivalent, random_program
from tests.translators.rewrites.checks import counts, nest, parsed, rewritten


def valued(expression):
    return parsed(f"""
        def f(X: f32[N], K: i64[N], Y: Out[f64[N, 4]], Z: Out[i64[N, 4]]):
            for i in range(N):
                for j in range(4):
                    {"Y" if "X" in expression else "Z"}[i, j] = {expression}
                    {"Z" if "X" in expression else "Y"}[i, j] = 0
        """)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("X[i] * 1.0 / 1.0 - 0.0 + -0.0", "X[i]"),
        ("maximum(-(-X[i]), -inf)", "X[i]"),
        ("f32(f64(X[i]))", "X[i]"),
        ("X[i] * (f32(0.1) + f32(0.2))", f"X[i] * {np.float32(0.1) + np.float32(0.2)}"),
        ("X[i] if j < 4 else X[0]", "X[i]"),
        ("where(j < 2 and i >= 0, X[i], X[0])", "where(j < 2, X[i], X[0])"),
        ("K[i + 1 - 1] + 0", "K[i]"),
        ("(4 * i + j) // 4 + (4 * i + j) % 4", "i + j"),
        ("(j + 9) // 8", "1"),
        ("(8 * i + j) % 2", "j % 2"),
        ("3 * (i // 3) + i % 3", "i"),
        ("(j * N + i) // N + (j * N + i) % N", "j + i"),
        ("minimum(i, N) + maximum(j, 3)", "i + 3"),
    ],
)
def test_simplifies(before, after):
    simpler = lf.simplify()(valued(before)).unwrap()
    assert simpler == valued(after)
    assert_equivalent(valued(before), simpler)


@pytest.mark.parametrize(
    "expression",
    [
        *("X[i] + 0.0", "X[i] - -0.0", "X[i] * 0.0", "X[i] - X[i]", "X[i] // 1.0"),
        *("X[i] + 1.0 + 2.0", "X[i] == X[i]", "X[i] + exp(f32(1.0))", "f32(i32(X[i]))"),
        *("i64(i8(K[i]))", "K[i] * 4 // 4", f"i64({2**62}) * j // 4", "i64(f64(1e300))"),
    ],
)
def test_leaves_what_is_not_an_identity(expression):
    assert lf.simplify()(valued(expression)).unwrap() == valued(expression)


def test_a_reduction_keeps_its_shape():
    program = nest("for i in parallel(N):\n A[0] = A[0] + (i + 1)\n B[0] = B[0] + 0")
    assert rewritten(program, lf.simplify()) == nest("for i in parallel(N): A[0] += i + 1")


def test_loops_and_guards_that_do_nothing_go():
    program = nest("""
        for i in range(N, 0):
            A[i] = 1
        for i in range(N):
            for j in range(i, i + 1):
                if j >= N:
                    A[j] = 2
                else:
                    B[j] = 3
        """)
    assert rewritten(program, lf.simplify()) == nest("for i in range(N): B[i] = 3")


def test_a_unit_loop_stays_when_its_start_is_read_from_memory():
    program = nest("for i in range(A[0] % 4, A[0] % 4 + 1):\n A[0] += 1\n B[i] = 9")
    assert counts(rewritten(program, lf.simplify()))["loops"] == 1


def test_temporaries_of_opened_scopes_do_not_collide():
    block = "for i in range({0}, {0} + 1):\n t = empty(i64)\n t[()] = i\n A[i] = t[()]\n"
    after = rewritten(nest(block.format(0) + block.format(1)), lf.simplify())
    assert (counts(after)["loops"], counts(after)["temporaries"]) == (0, 2)


def test_one_statement_opened_twice_gets_two_temporaries():
    block = "if N >= 0:\n t = empty(i64)\n t[()] = A[0]\n A[0] = t[()] * 2\n"
    after = rewritten(nest(block * 2), lf.simplify())
    assert (len(after.body), counts(after)["temporaries"]) == (6, 2)


def test_a_deep_shared_expression_is_visited_once():
    program = nest("for i in range(N): A[i] = X[i]")
    (loop,) = program.body
    (store,) = loop.body
    plain = padded = store.value
    for _ in range(1500):
        plain = OpCall("add", (plain, plain))
        padded = OpCall("multiply", (OpCall("add", (padded, padded)), 1))
    expected, given = (
        program.with_body([type(loop)(loop.var, 0, loop.stop, "serial", [new])])
        for new in (Store(store.tensor, store.indices, value) for value in (plain, padded))
    )
    assert lf.simplify()(given).unwrap() == expected


@pytest.mark.parametrize("seed", range(8))
def test_keeps_every_bit_of_random_programs_and_is_idempotent(seed):
    program = random_program(Random(seed))
    simpler = lf.simplify()(program).unwrap()
    assert_equivalent(program, simpler, examples=5)
    assert lf.simplify()(simpler).unwrap() == simpler


def test_a_multiple_of_a_product_of_integers_may_wrap():
    text = "def f(y: Out[i64], *, k: int, m: int):\n  y[()] = (i64(k) * m * 16) // 16"
    simpler = lf.simplify()(lf.parse(text).unwrap()).unwrap()
    assert lf.run(simpler, {"k": 2**30, "m": 2**29}).unwrap()["y"] == -(2**59)
