"""Products under `jit`. On small whole numbers their sums are exact, however they are tiled."""

from random import Random

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Alloc, Call, Map
from loopfold.adt.nesting import statements_in
from tests.loopfold.jitting.agreement import assert_agrees

# Each has the subscripts of its arguments. A call with other rows follows the first.
FORMS = [
    ("mk kn n", lambda a, b, c: np.maximum(a @ b + c, 0)),
    ("mk nk", lambda a, b: (a * 2) @ b.T - 1),
    ("km kn", lambda a, b: a.T @ (b + 1)),
    ("mk", lambda a: (a @ a.T + 1, a.T @ a)),
    ("mk kn kn", lambda a, b, c: (a @ b) * np.sign(a @ c)),
    ("mk kn ns", lambda a, b, c: np.sign(a @ b) @ c),
    ("mk kn", lambda a, b: (a @ b).max(axis=0) + np.sign(a @ b).sum(axis=1)[:, None]),
    ("bmk bkn", lambda a, b: a @ b),
    ("bmk kn", lambda a, b: np.abs(a[:, ::-1] @ b)),
    ("mk k", lambda a, x: np.sign(a @ x) @ a),
    ("mbk nbk", lambda a, b: np.einsum("mbk,nbk->bmn", a, b).clip(-3, 3).sum(-1)),
    ("mkb kbn", lambda a, b: np.tensordot(a, b) + 1),
    ("mk ksn", lambda a, b: np.einsum("mk,ksn->nsm", a, b)),
    ("ms sk kn", lambda a, b, c: np.einsum("ms,sk,kn", a, b, c)),
    ("m k", lambda a, v: np.convolve(a + 1, v, "same") - np.correlate(v, a, "full").max()),
    ("m k", lambda a, v: np.correlate(a, v) * 2),
]
EXTENTS = {
    "m": [1, 2, 5, 6, 13, 50, 97, 200, 601],
    "k": [1, 3, 8, 17, 64, 130, 513, 700],
    "n": [1, 3, 4, 10, 16, 33, 150, 300],
    "b": [1, 2, 3],
    "s": [2, 7],
}


def check_drawn_product(seed):
    random, rng = Random(seed), np.random.default_rng(seed)
    subscripts, function = FORMS[seed % len(FORMS)]
    extents = {label: random.choice(choices) for label, choices in EXTENTS.items()}
    dtype, order = random.choice(["f4", "f4", "f8", "i4"]), random.choice("CCF")

    def maker(rows):
        shapes = [[{**extents, "m": rows}[x] for x in term] for term in subscripts.split()]
        arrays = [rng.integers(-1, 2, shape).astype(dtype, order) for shape in shapes]
        return lambda: [array.copy("K") for array in arrays]

    assert_agrees(function, maker(extents["m"]), maker(extents["m"] + random.randrange(1, 9)))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(FORMS)))
def test_a_drawn_product_is_numpys(seed):
    check_drawn_product(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(FORMS), 5 * len(FORMS)))
def test_more_drawn_products_are_numpys(seed):
    check_drawn_product(seed)


def attention(q, k, v):
    scores = q @ k.T
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def attention_by_einsum(q, k, v):
    weights = np.exp(np.einsum("qhd,khd->hqk", q, k))
    return np.einsum("hqk,khd->qhd", weights / weights.sum(axis=-1, keepdims=True), v)


def scheduled(function, *args):
    return lf.auto_schedule("llvm")(lf.trace(function, *args).unwrap()).unwrap()


@pytest.mark.parametrize(
    ("function", "shape"), [(attention, (2000, 16)), (attention_by_einsum, (2000, 4, 16))]
)
def test_attention_stores_no_whole_matrix_of_scores(function, shape):
    program = scheduled(function, *np.ones((3, *shape), "f4"))
    for statement in statements_in(program.body):
        assert not isinstance(statement, Call)
        if isinstance(statement, Alloc):
            assert sum("N" in str(size) for size in statement.tensor.shape) <= 1, statement


@pytest.mark.parametrize("turned", [False, True])
def test_a_long_sum_of_products_is_about_as_accurate_as_numpys(turned):
    a, b = np.random.default_rng(0).random((2, 100_000, 8), dtype="f4")
    function = (lambda a, b: a.T @ b + 1) if turned else (lambda a, b: np.einsum("ik,kj", a, b))
    left = a if turned else a.T.copy()
    exact = function(left.astype("f8"), b.astype("f8"))
    np.testing.assert_allclose(lf.jit(function, strict=True)(left, b), exact, rtol=2e-6)


def tiles_in(program):
    """The loops over a few rows whose sums are in registers."""
    loops = (s for s in statements_in(program.body) if isinstance(s, Map) and s.kind == "serial")
    inner = (loop.body[0] for loop in loops if len(loop.body) == 1)
    return [s for s in inner if isinstance(s, Map) and s.kind == "unrolled" and "fma" in str(s)]


def recurrence(x, h, w, u):
    for step in range(len(x)):
        h = np.sign(x[step] @ w + h @ u)
    return h


def backward(x, y, w):
    error = (x @ w).clip(-1, 1) - y
    return x.T @ error, error @ w.T


@pytest.mark.parametrize(
    ("function", "shapes", "count"),
    [
        (recurrence, [(40, 12, 32), (12, 64), (32, 64), (64, 64)], 2),
        (backward, [(1024, 256), (1024, 10), (256, 10)], 3),
        (lambda a, b: np.tensordot(a, b) + 1, [(60, 3, 400), (3, 400, 32)], 1),
        (lambda a, b: np.einsum("ijk,lkj", a, b), [(36, 32, 32), (32, 32, 32)], 1),
        (lambda a, b: np.einsum("bi,ijk", a, b), [(60, 20), (20, 32, 3)], 1),
    ],
)
def test_each_product_has_tiles_of_its_own(function, shapes, count):
    arrays = [np.random.default_rng(0).integers(-1, 2, shape).astype("f4") for shape in shapes]
    assert len(tiles_in(scheduled(function, *arrays))) == count
    assert_agrees(function, lambda: arrays)


@pytest.mark.parametrize(
    "function", [lambda x, w: x @ w.T + 1, lambda x, w: np.einsum("bi,oi", x, w) + 1]
)
def test_a_large_matrix_is_not_turned_for_a_few_rows(function):
    x, w = (np.random.default_rng(0).integers(-1, 2, (n, 512)).astype("f4") for n in (3, 600))
    program = lf.trace(function, x, w).unwrap()
    hints = {str(p.tensor.shape[0]): len(a) for p, a in zip(program.params, (x, w), strict=False)}
    hints = {name: size for name, size in hints.items() if not name.isdecimal()}
    body = statements_in(lf.auto_schedule("llvm", hints)(program).unwrap().body)
    assert not any("512" in str(s.tensor.shape) for s in body if isinstance(s, Alloc))
    assert_agrees(function, lambda: [x, w])


@pytest.mark.parametrize("subscripts", ["ij,jk->", "ij,kl->ik", "ii,ij->j", "ij,kj->ki"])
def test_an_einsum_that_may_optimize_is_numpys(subscripts):
    a = np.random.default_rng(0).integers(-1, 2, (60, 60)).astype("f8")
    assert_agrees(lambda a: np.einsum(subscripts, a, a + 1, optimize=True) * 2, lambda: [a])


@pytest.mark.parametrize("taps", [40, 300])
def test_a_long_filter_is_numpys(taps):
    a = np.random.default_rng(0).integers(-2, 3, 300).astype("f8")
    assert_agrees(
        lambda a, v: (np.correlate(a, v, "full"), np.convolve(v, a, "same")), lambda: [a, a[:taps]]
    )


@pytest.mark.parametrize("shape", [(7, 9), (20, 3, 3), (3, 40, 40)])
def test_a_complex_product_is_numpys(shape):
    a = np.random.default_rng(0).integers(-2, 3, (*shape, 2)).astype("f4").view("c8")[..., 0]
    assert_agrees(
        lambda a: a @ a.mT.conj() + np.einsum("...ij,...kj", a, a, optimize=True), lambda: [a]
    )


def test_halves_are_summed_in_single_precision():
    ones = np.ones((3, 4096), "f2")
    assert_agrees(lambda a: a @ a.T + 1, lambda: [ones])


def test_a_lone_zero_times_infinity_is_what_numpy_makes_it():
    assert_agrees(lambda a, b: np.dot(a, b) + 1, lambda: [np.array(0.0), np.full(3, np.inf)])
