import numpy as np
import pytest

import loopfold as lf
from tests.translators.rewrites.checks import parsed, refusal_of


def solve(a, b, c):
    return f'def f(A: {a}, B: {b}, C: Out[{c}]):\n    call("linalg.solve", [A, B], [C])'


def kernel_of(text):
    kernel = lf.build(lf.expand_call("C")(parsed(text)).unwrap(), "llvm").unwrap()

    def solution(a, b, shape=None):
        kernel(a, b, c := np.empty(shape or b.shape))
        return c

    return solution


@pytest.fixture(scope="module")
def solver():
    return kernel_of(solve("f64[N, N]", "f64[N]", "f64[N]"))


@pytest.mark.parametrize("size", [1, 2, 3, 5, 8, 12])
def test_the_loops_alone_leave_a_residual_of_a_few_roundings(solver, size, monkeypatch):
    rng = np.random.default_rng(size)
    monkeypatch.setattr(np.linalg._linalg, "_umath_linalg", None)
    for _ in range(30):
        a, b = rng.normal(size=(size, size)) * 10.0 ** rng.integers(-9, 9, size), rng.random(size)
        a[0, 0] *= size == 1  # No answer without pivoting.
        x = solver(a, b)
        assert np.abs(a @ x - b).max() <= 4 * size * 2**-52 * (np.abs(a) @ np.abs(x)).max()


def outcome(function, *args):
    try:
        return function(*args).tobytes()
    except np.linalg.LinAlgError as error:
        return str(error)


def test_a_doubtful_system_gets_numpys_own_answer_or_error(solver):
    rng = np.random.default_rng(0)
    ranks = [(size, size - 1) for size in (2, 3, 4, 7) for _ in range(50)]
    matrices = [rng.integers(-9, 9, pair) @ rng.integers(-9, 9, pair).T * 0.1 for pair in ranks]
    matrices += [np.diag([1.0, odd]) for odd in (0, np.nan, np.inf, 1e-320)]
    systems = [(a, np.ones(len(a))) for a in matrices] + [(np.eye(2), np.array([np.inf, 1]))]
    wanted = [outcome(np.linalg.solve, a, b) for a, b in systems]
    assert [outcome(solver, a, b) for a, b in systems] == wanted
    assert 20 < wanted.count("Singular matrix") < 180


def test_the_leading_axes_broadcast():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 1, 3, 3), np.float32), rng.integers(0, 9, (4, 3, 2))
    got = kernel_of(solve("f32[2, 1, 3, 3]", "i64[4, 3, 2]", "f64[2, 4, 3, 2]"))(a, b, (2, 4, 3, 2))
    np.testing.assert_allclose(got, np.linalg.solve(a, b), rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (solve("f64[N, M]", "f64[M]", "f64[M]"), "does not provably have the shape"),
        (solve("f64[N, N]", "f64[M]", "f64[N]"), "does not provably have the shape"),
        (solve("f64[3, 2, 2]", "f64[2]", "f64[2]"), "does not provably have the shape"),
        (solve("f64[1, 2, 2]", "f64[2]", "f64[5, 2]"), "the leading axes"),
        (solve("f64[N]", "f64[N]", "f64[N]"), "too few axes"),
        (solve("f32[N, N]", "f64[N]", "f32[N]"), "the solution is float64"),
    ],
)
def test_what_is_no_plain_system_is_refused(text, cause):
    assert cause in refusal_of(text, lf.expand_call("C")).reason
