import numpy as np
import pytest

import loopfold as lf
from tests.translators.rewrites.checks import parsed, refusal_of, rewritten

NAMES = {"float32": "f32", "float64": "f64", "int8": "i8", "int64": "i64", "bool": "bool"}


def annotation(array):
    shape = ", ".join(map(str, array.shape))
    return NAMES[array.dtype.name] + (f"[{shape}]" if shape else "")


def product(a, b, c, keywords="", function="matmul"):
    return f'def f(A: {a}, B: {b}, C: Out[{c}]):\n    call("{function}", [A, B], [C]{keywords})'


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
    ("function", "shapes", "keywords"),
    [
        ("dot", [(2, 3, 4), (5, 4, 2)], {}),
        ("inner", [(2, 4), (3, 4)], {}),
        ("outer", [(2,), (3,)], {}),
        ("vdot", [(4,), (4,)], {}),
        ("tensordot", [(2, 3, 4), (3, 4, 5)], {}),
        ("tensordot", [(4, 2, 3), (3, 5, 4)], {"axes": ((0, -1), (2, 0))}),
        ("tensordot", [(2,), (3,)], {"axes": 0}),
        ("einsum", [(3, 3)], {"subscripts": "ii"}),
        ("einsum", [(2, 3)], {"subscripts": "ba"}),
        ("einsum", [(2, 3), (3, 4)], {"subscripts": "bA, AZ"}),
        ("einsum", [(2, 1), (3, 4)], {"subscripts": "ij,jk->ki"}),
        ("einsum", [(2, 5, 1, 3), (4, 3, 3)], {"subscripts": "i...j,...jj->...i"}),
        ("einsum", [(2, 3), (4, 5), (3, 4), (5,)], {"subscripts": "ab,cd,bc,d->a"}),
        ("einsum", [(3,), (3,), (3,)], {"subscripts": "i,i,i->i", "optimize": True}),
        *(
            (function, [(n,), (m,)], {"mode": mode})
            for function in ("convolve", "correlate")
            for mode in ("full", "same", "valid")
            for n, m in ((7, 4), (4, 7), (3, 6), (4, 4))
        ),
    ],
)
def test_each_kind_of_product_gives_numpys_result(function, shapes, keywords):
    rng = np.random.default_rng(0)
    given = {f"A{n}": np.array(rng.integers(-3, 4, shape), "f4") for n, shape in enumerate(shapes)}
    options = dict(keywords)
    first = [options.pop("subscripts")] if function == "einsum" else []
    wanted = np.asarray(getattr(np, function)(*first, *given.values(), **options))
    params = ", ".join(f"{name}: {annotation(array)}" for name, array in given.items())
    spelt = "".join(f", {name}={value!r}" for name, value in keywords.items())
    text = f"""def f({params}, C: Out[{annotation(wanted)}]):
    call({function!r}, [{", ".join(given)}], [C]{spelt})"""
    loops = lf.expand_call("C")(parsed(text)).unwrap()
    assert "call(" not in str(loops)
    np.testing.assert_array_equal(lf.run(loops, given, "numpy").unwrap()["C"], wanted, strict=True)


def test_several_factors_are_multiplied_in_a_cheap_order():
    text = """
def f(A: f32[N, N], B: f32[N, N], X: f32[N], Y: Out[f32[N]]):
    call("einsum", [A, B, X], [Y], subscripts="ij,jk,k->i")
"""
    assert "Y_part = empty(f32[N])" in str(rewritten(text, lf.expand_call("Y")))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('def f(A: f32[N], C: Out[f32[N]]):\n    call("sort", [A], [C])', "a call of sort"),
        ("def f(C: Out[f32]):\n    C[()] = 0.0", "there is no call 'C'"),
        (product("f32[N]", "f32[N]", "f32", ', casting="safe"'), "unexpected keyword"),
        (product("f64[N]", "f32[N]", "f32"), "the product is float64"),
        (product("f32", "f32[N]", "f32[N]"), "cannot be written as loops"),
        (product("f32[N]", "f32[M]", "f32"), "axis 0 of B: f32[M] is not provably N long"),
        (product("f32[2, N]", "f32[N]", "f32[3]"), "not provably 2 long"),
        (product("f32[1, 2, N]", "f32[N]", "f32[5, 2]"), "not provably 1 long"),
        (product("c64[2]", "f32[2]", "c64[2, 2]", function="outer"), "only for real vectors"),
        (
            product("f32[2]", "i64", "f32", ', arguments=("$0", "$0", "$1")', "tensordot"),
            "literals",
        ),
        (product("f32[2]", "f32[2]", "f32", f", axes={(10**30, 0)}", "tensordot"), "as loops"),
        (
            product("f32[4]", "f32[N]", "f32[N]", ', mode="same"', "correlate").replace(
                ":\n", ":\n    assert N >= 4\n"
            ),
            "decides where the middle is",
        ),
    ],
)
def test_what_is_no_plain_product_is_refused(text, cause):
    assert cause in refusal_of(text, lf.expand_call("C")).reason
