import numpy as np
import pytest

import loopfold as lf
from tests.translators.rewrites.checks import parsed, refusal_of, rewritten

NAMES = {"float32": "f32", "float64": "f64", "int8": "i8", "int64": "i64", "bool": "bool"}


def annotation(array):
    shape = ", ".join(map(str, array.shape))
    return NAMES[array.dtype.name] + (f"[{shape}]" if shape else "")


def product(a, b, c, keywords=""):
    return f'def f(A: {a}, B: {b}, C: Out[{c}]):\n    call("matmul", [A, B], [C]{keywords})'


@pytest.mark.parametrize(
    ("left", "right", "dtypes"),
    [
        ((5,), (5,), ("f8", "f8")),
        ((3, 5), (5,), ("f4", "f8")),
        ((5,), (5, 3), ("i1", "i1")),
        ((3, 5), (5, 4), ("?", "?")),
        ((3, 0), (0, 4), ("f4", "f4")),
        ((2, 3, 5), (5,), ("i8", "f4")),
        ((5,), (2, 5, 3), ("?", "i8")),
        ((2, 1, 3, 5), (4, 5, 2), ("f4", "f4")),
    ],
)
def test_the_loops_give_numpys_product(left, right, dtypes):
    rng = np.random.default_rng(0)
    a, b = (
        rng.random(shape) < 0.4 if dtype == "?" else rng.integers(-99, 99, shape).astype(dtype)
        for shape, dtype in zip((left, right), dtypes, strict=True)
    )
    loops = lf.expand_call("C")(parsed(product(*map(annotation, (a, b, a @ b))))).unwrap()
    assert "call(" not in str(loops)
    for backend in ("numpy", "llvm"):
        got = lf.run(loops, {"A": a, "B": b}, backend).unwrap()["C"]
        np.testing.assert_array_equal(got, a @ b, strict=True)


def test_one_of_two_calls_in_loops_is_named_by_its_number_and_replays():
    text = """
def f(L: f64[N, N], X: InOut[f64[N]]):
    for i in range(N):
        row = empty(f64[i])
        for k in range(i):
            row[k] = L[i, k]
        T = empty(f64)
        call("matmul", [row, row], [T])
        X[i] -= T[()]
    for i in range(N):
        T = empty(f64[N])
        call("matmul", [L, X], [T])
"""
    assert "choose from T#0, T#1" in refusal_of(text, lf.expand_call("T")).reason
    after = rewritten(text, lf.expand_call("T#0"), lf.compute_inline("row"))
    assert "fma(L[i, T_k], L[i, T_k], T[()])" in str(after)
    assert (
        lf.load_schedule(lf.dump_schedule(after.history)).unwrap()(parsed(text)).unwrap() == after
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('def f(A: f32[N], C: Out[f32[N]]):\n    call("sort", [A], [C])', "a call of sort"),
        ("def f(C: Out[f32]):\n    C[()] = 0.0", "there is no call 'C'"),
        (product("f32[N]", "f32[N]", "f32", ', casting="safe"'), "no keywords"),
        (product("f64[N]", "f32[N]", "f32"), "the product is float64"),
        (product("f32", "f32[N]", "f32[N]"), "does not have the axes"),
        (product("f32[N]", "f32[M]", "f32"), "axis 0 of B: f32[M] is not provably N long"),
        (product("f32[2, N]", "f32[N]", "f32[3]"), "not provably 3 long"),
        (product("f32[1, 2, N]", "f32[N]", "f32[5, 2]"), "the leading axes"),
    ],
)
def test_what_is_no_plain_product_is_refused(text, cause):
    assert cause in refusal_of(text, lf.expand_call("C")).reason
