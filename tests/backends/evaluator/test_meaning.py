"""The evaluator against the text run as plain Python."""

from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loopfold as lf
from loopfold.adt import (
    OPERATORS,
    Load,
    Map,
    OpCall,
    Param,
    Program,
    Refused,
    Store,
    Tensor,
    Var,
    postorder,
)
from loopfold.adt.operators import CASTS
from loopfold.backends.evaluator import compile_program
from loopfold.backends.evaluator.lanes import Limits
from loopfold.testing import programs, random_arguments, run_as_python

pytestmark = pytest.mark.filterwarnings("error")
# Small limits make small arrays take the paths of large ones: chunks, cuts and halved sums.
LIMITS = [Limits(), Limits(lanes=5, private=12, worth_cutting=1), Limits(worth_cutting=1)]


def check(program, arguments):
    try:
        expected = run_as_python(program, arguments)
    except IndexError:
        assert "lies outside" in str(lf.run(program, arguments).failure())
        return
    for limits in LIMITS:
        arrays = {name: np.array(value) for name, value in arguments.items()}
        arrays |= {name: np.zeros_like(v) for name, v in expected.items() if name not in arrays}
        compile_program(program, np, limits)(*(arrays[p.tensor.name] for p in program.params))
        for name, values in expected.items():
            np.testing.assert_array_equal(arrays[name], values, strict=True)


def scheduled(program, random):
    for _ in range(random.randint(0, 3)):
        names = [node.var.name for node in postorder(program) if isinstance(node, Map)] or ["i"]
        a, b = (f"{random.choice(names)}#0" for _ in "ab")
        steps = [
            lf.split(a, 2),
            lf.split(a, 3),
            lf.fuse(a, b),
            lf.reorder(a, b),
            lf.tile(a, b, 2, 3),
        ]
        program = random.choice([*steps, lf.merge_loops()])(program).value_or(program)
    return program


@settings(max_examples=40)
@given(programs(), st.integers(0, 2**16))
def test_random_programs_under_random_schedules(program, seed):
    random = Random(seed)
    check(scheduled(program, random), random_arguments(program, random))


HEAD = "def f(A: i64[N, M], P: i64[N], B: InOut[i64[N]], C: InOut[i64[N, M]], s: InOut[i64]):"
ROWS, BOTH = "for i in range(N):", "for i in range(N):\n for j in range(M):"
BODIES = {
    "a recurrence in each row": f"{ROWS}\n for j in range(1, M): C[i, j] += C[i, j - 1]",
    "a recurrence outside them": "for i in range(1, N):\n for j in range(M): C[i, j] = C[i - 1, j]",
    "a triangle": f"{ROWS}\n for j in range(i, M): C[i, j] = A[i, j]",
    "a triangular recurrence": f"{ROWS}\n for j in range(1, minimum(i, M)): C[i, j] = C[i, j - 1]",
    "bounds from memory": f"{ROWS}\n for j in range(P[i] % 3, minimum(P[i], M)): B[i] += A[i, j]",
    "bounds that the body overwrites": f"{ROWS}\n for j in range(B[i]): B[i] = 2 * B[i] + j",
    "a start that the body overwrites": f"{ROWS}\n for j in range(B[i], 5): B[i] = j - B[i]",
    "a condition that an arm overwrites": f"{ROWS}\n if B[i] > 0: B[i] = -1\n else: B[i] = 7",
    "a flag that an arm overwrites": (
        f"T = empty(bool[N])\n{ROWS} T[i] = P[i] > 0\n{ROWS}\n if T[i]:\n  T[i] = False\n  B[i] = 1"
    ),
    "one lane's store": f"{BOTH}\n  if j == 1: B[i] = A[i, j]",
    "one lane's scalar": f"{BOTH}\n  if i == 1 and j == 2: s[()] = A[i, j]",
    "the last store wins": f"{BOTH} B[i] = A[i, j]",
    "a scatter with repeats": f"{ROWS} B[P[i] % N] = i",
    "a histogram": f"{BOTH} B[A[i, j] % N] += j",
    "a guarded histogram": f"{ROWS}\n if 0 <= P[i] and P[i] < N: B[P[i]] = maximum(B[P[i]], i)",
    "overlapping windows": f"{ROWS}\n for k in range(i, minimum(i + 3, N)): B[k] += P[i]",
    "a guarded sum": f"{BOTH}\n  if A[i, j] > 0 and i + j < N: s[()] += B[i + j]",
    "a sum of a constant": f"{BOTH} s[()] += 3",
    "a sum that is read on the way": f"{ROWS}\n s[()] += P[i]\n B[i] = s[()]",
    "two operators on one element": f"{ROWS}\n s[()] += P[i]\n s[()] *= 3",
    "bitwise folds": f"{BOTH}\n  s[()] = s[()] ^ A[i, j]\n  B[i] = B[i] & (A[i, j] | 4)",
    "padding": f"{ROWS} B[i] = (P[i - 1] if i > 0 else 9) + (P[i + 1] if i != N - 1 else 8)",
    "and, or": f"{ROWS} B[i] = i64(i + 2 < N and P[i + 2] > 0) + i64(i < 2 or P[i - 2] > 0)",
    "an eager where": f"{ROWS} B[i] = where(P[i] >= 0, P[P[i]], 0)",
    "an unguarded gather": f"{ROWS} B[i] = P[absolute(P[i])]",
    "an unguarded scatter": f"{ROWS} C[i, absolute(P[i])] = 1",
    "a guarded power": f"{ROWS} B[i] = power(i, P[i]) if P[i] >= 0 else 0",
    "backwards": f"{BOTH} C[N - 1 - i, M - 1 - j] = A[i, j] * (i - j) // 3",
    "a reshape": "for v in range(N * M): C[v // M, v % M] = v",
    "indices that wrap": f"{ROWS} B[i] = i64(i) * {2**62} // 7 + i64(i64(i) * {2**62} < 0)",
    "a private row": (
        f"{ROWS}\n T = empty(i64[M])\n for j in range(M): T[j] = A[i, j] + i\n"
        " for j in range(M): C[i, j] = T[M - 1 - j]"
    ),
    "a private row of its own length": (
        f"{ROWS}\n T = empty(i64[i + 1])\n for j in range(i + 1): T[j] = P[j]\n"
        " B[i] = T[absolute(P[i]) // 3]"
    ),
    "a private index": (
        f"{ROWS}\n t = empty(i64)\n t[()] = P[i] % N\n for j in range(M): B[t[()]] += A[i, j]"
    ),
    "a call in a loop": (
        f"{ROWS}\n T = empty(i64[M])\n U = empty(i64[M])\n for j in range(M): T[j] = A[i, j]\n"
        " call('sort', [T], [U])\n for j in range(M): C[i, j] = U[j]"
    ),
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_loops_of_every_shape(body):
    program = lf.parse("\n ".join([HEAD, *body.splitlines()])).unwrap()
    for seed in range(8):
        random = Random(seed)
        check(
            scheduled(program, random) if seed % 2 else program, random_arguments(program, random)
        )


@pytest.mark.parametrize("dtype", ["bool", "i8", "u64", "f32"])
@pytest.mark.parametrize("op", ["add", "multiply", "maximum", "minimum"])
def test_reductions_keep_their_type_and_their_nans(op, dtype):
    program = lf.parse(f"""
    def f(A: {dtype}[N, 2], C: InOut[{dtype}[2]]):
        for i in range(N):
            for j in range(2):
                C[j] = {op}(C[j], A[i, j])
    """).unwrap()
    exact_in_any_order = dtype != "f32" or op in ("maximum", "minimum")
    for seed in range(5):
        values = "rough" if exact_in_any_order else "whole"
        check(program, random_arguments(program, Random(seed), values=values))


@pytest.mark.parametrize("op", [op for op in OPERATORS if not op.startswith("checked_")])
def test_each_operator_on_each_type_in_many_lanes_and_in_one(op):
    i = Var("i")
    for types, result in OPERATORS[op].signatures.items():
        inputs = [Tensor(f"A{n}", dtype, (12,)) for n, dtype in enumerate(types)]
        output = Tensor("C", result, (12,))
        store = Store(output, (i,), OpCall(op, [Load(tensor, (i,)) for tensor in inputs]))
        params = [*map(Param, inputs), Param(output, "out")]
        lanes = Program("f", params, [Map(i, 0, 12, "serial", [store])])
        singly = lanes.with_body(lf.substitute(store, {i: n}) for n in range(12))
        always_defined = op != "power" and not (op in CASTS and types[0].kind == "f")
        values = "rough" if always_defined else "natural"
        arrays = list(random_arguments(lanes, Random(0), values=values).values())
        with np.errstate(all="ignore"):
            expected = OPERATORS[op].function(*arrays)
            if op == "multiply":  # For complex numbers, the scalars' product is not the arrays'.
                expected = np.array([a * b for a, b in zip(*arrays, strict=True)])
        for program in (lanes, singly):
            compile_program(program)(*arrays, found := np.empty(12, result.numpy))
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("term", [-0.0, 0.0])
def test_a_sum_of_zeros_keeps_its_sign(term):
    program = lf.parse("def f(A: f64[N], s: InOut[f64]):\n for i in range(N): s[()] += A[i]")
    total = lf.run(program.unwrap(), {"A": np.full(9, term), "s": np.array(-0.0)}).unwrap()["s"]
    assert np.signbit(total) == np.signbit(term)


def test_no_floating_point_warning_escapes():
    program = lf.parse("""
    def f(A: f32[N], C: Out[f32[N]], D: Out[i32[N]]):
        for i in range(N):
            C[i] = log(A[i]) / A[i] + exp(A[i])
            D[i] = 1 // i32(A[i] > 0.0)
    """).unwrap()
    check(program, {"A": np.array([0, -1, 1e30, np.nan], np.float32)})


def test_an_index_error_names_the_element_and_the_iteration():
    program = lf.parse("""
    def f(A: i64[N], P: i64[N], C: Out[i64[N]]):
        for i in range(N):
            C[i] = A[P[i]] if i != 1 else 0
    """).unwrap()
    refusal = lf.run(program, {"A": np.arange(4), "P": np.array([0, 9, -2, 7])}).failure()
    assert str(refusal) == "A[-2] lies outside A: i64[N] (with N=4, i=2)"


def test_an_integer_to_a_negative_power_is_an_error_as_in_numpy():
    program = lf.parse("def f(A: InOut[i8[N]]):\n for i in range(N): A[i] = power(A[i], A[i])")
    with pytest.raises(Refused, match=r"negative power \(with N=2, i=1\)"):
        compile_program(program.unwrap())(np.array([2, -1], np.int8))
