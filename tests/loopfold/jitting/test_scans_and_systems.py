import numpy as np
import pytest

import loopfold as lf


def sample(shape, dtype="f4", order="C"):
    rng = np.random.default_rng(0)
    spread = 1 if np.dtype(dtype).kind == "f" else 50
    return (rng.normal(size=shape) * spread).astype(dtype, order=order)


def scheduled(function, *args):
    return str(lf.auto_schedule("llvm")(lf.trace(function, *args).unwrap()).unwrap())


def shares(x, axis):
    running = np.cumsum(x * x, axis=axis)
    return running / running.max(axis=axis, keepdims=True)


def falls(x):
    level = x.cumsum(-1) + 99
    return (1 - level / np.maximum.accumulate(level, -1)).max(-1)


def in_place(x):
    x = x + 1
    np.cumsum(x[:, ::-1], 1, None, x)
    return x


def with_nans(x):
    return np.where(x > 2, np.nan, x)


SCANS = [
    (lambda x: shares(x, 1), sample((67, 100))),
    (lambda x: shares(x, 1), sample((50, 3), "f8")),
    (lambda x: shares(x, 1), sample((3, 20, 9), order="F")),
    (lambda x: np.sqrt(np.abs(x.cumsum(0))), sample((300, 1100))),
    (lambda x: x.cumsum() * 2, sample((200, 150), order="F")),
    (lambda x: x.transpose(2, 0, 1).cumprod(2, "f8"), sample((3, 4, 5))),
    (falls, sample((18, 40), "f8")),
    (falls, sample(20_000)),
    (in_place, sample((5, 6), "i8")),
    (lambda x: x.cumsum(1) * 2, sample((5, 60), "f2")),
    (lambda x: (x.cumsum(1), np.multiply.accumulate(x, dtype="i1")), sample((9, 5), "i1")),
    (lambda x: (np.cumsum(x > 0), np.add.accumulate(x > 0, dtype=bool)), sample(9)),
    (lambda x: (np.logical_and.accumulate(x), np.bitwise_xor.accumulate(x)), sample(99, "u1")),
    (lambda x: np.minimum.accumulate(with_nans(x), 1), sample((21, 40))),
    (lambda x: np.nancumsum(with_nans(x), 1), sample((21, 40), order="F")),
    (lambda x: (x.cumsum(0), x.cumsum(1), x.cumprod()), sample((0, 3))),
    (lambda x: np.cumsum(x.max()), sample(3)),
]
if hasattr(np, "cumulative_sum"):
    SCANS += [(lambda x: np.cumulative_prod(x, axis=1, include_initial=True), sample((4, 5)))]


@pytest.mark.parametrize(("function", "x"), SCANS)
def test_a_scan_is_loops_with_numpys_bits_and_layout(function, x):
    results = lf.jit(function, strict=True)(x), function(x)
    for got, wanted in zip(*(r if type(r) is tuple else [r] for r in results), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
        assert got.strides == wanted.strides or not got.size
    assert "call(" not in scheduled(function, x)


def test_the_work_around_a_scan_stores_nothing_whole():
    text = scheduled(falls, sample((4000, 250)))
    assert "empty(f32[N" not in text
    assert "parallel" in text and "unrolled(4)" in text


def test_a_costly_neighbour_of_a_lone_scan_keeps_its_vectors():
    lines = scheduled(lambda x: np.sin(np.cumsum(np.exp(x))), sample(99)).splitlines()
    heads = [lines[n - 1] for n, line in enumerate(lines) if "sin(" in line or "exp(" in line]
    assert len(heads) == 2 and all("vector" in head for head in heads)


def newton(x, matrices):
    for step, matrix in enumerate(matrices):
        x[step] = -1
        x[step] = np.linalg.inv(matrix) @ np.linalg.solve(matrix.T, x[step - 1])


def test_small_systems_in_a_loop_stay_out_of_python_until_one_is_singular(monkeypatch):
    matrices, (ours, theirs) = sample((20, 2, 2), "f8"), np.ones((2, 20, 2))
    jitted = lf.jit(newton, strict=True)
    for function, x in (jitted, ours), (newton, theirs):
        function(x, matrices)
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)
    with monkeypatch.context() as patch:
        patch.setattr(np.linalg._linalg, "_umath_linalg", None)
        jitted(np.ones((20, 2)), matrices)
    matrices[7] = [[1, 2], [2, 4]]
    for function, x in (jitted, ours), (newton, theirs):
        with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
            function(x, matrices)
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)


def test_each_matrix_of_a_batch_has_a_lane():
    a, jitted = sample((101, 3, 3)), lf.jit(lambda a: np.linalg.inv(a), strict=True)
    np.testing.assert_allclose(jitted(a), np.linalg.inv(a), rtol=2e-7, strict=True)
    assert "vector" in scheduled(lambda a: np.linalg.inv(a), a)
    a[99, 1] = 0
    with pytest.raises(np.linalg.LinAlgError):
        jitted(a)
