import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Map

pytestmark = pytest.mark.parametrize("backend", ["numpy", "llvm"])


def parsed(text):
    return lf.parse(text).unwrap()


def axpy(x="f32[N, M]", y="f32[N, M]"):
    return parsed(f"""
    def axpy(a: f32, X: {x}, Y: InOut[{y}]):
        for i in range(N):
            for j in range(M):
                Y[i, j] += a * X[i, j]
    """)


GRID = np.arange(12, dtype=np.float32).reshape(3, 4)
LAYOUTS = [
    GRID,
    np.asfortranarray(GRID),
    GRID[::-1, ::-1],
    np.broadcast_to(GRID[0], (3, 4)),
    GRID.astype(GRID.dtype.newbyteorder()),
    np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1).reshape(3, 4),
    GRID[:0],
    GRID[:1, :1],
]


@pytest.mark.parametrize(
    "declared",
    [
        ("f32[N, M]", "f32[N, M]"),
        ("Strided[f32[N, M], S, T]", "Strided[f32[N, M], U, 2]"),
        ("Strided[f32[N, M], 1, N]", "Strided[f32[N, M], -M, -1]"),
    ],
)
def test_run_takes_any_layout_and_leaves_its_arguments_alone(backend, declared):
    for array in LAYOUTS:
        before = array.copy()
        result = lf.run(axpy(*declared), {"a": 2, "X": array, "Y": array}, backend).unwrap()
        assert list(result) == ["Y"]
        np.testing.assert_array_equal(result["Y"], 3 * before)
        np.testing.assert_array_equal(array, before)


def test_run_gives_a_stride_symbol_the_arguments_own_value_where_it_can(backend):
    program = parsed("def f(A: Strided[f32[N], S], C: Out[i64]):\n C[()] = S")
    assert lf.run(program, {"A": GRID[:, 0]}, backend).unwrap()["C"] == 4


def test_a_kernel_works_in_place(backend):
    kernel, y = lf.build(axpy(), backend).unwrap(), np.ones_like(GRID)
    assert kernel(2.0, GRID, y) is None
    kernel.unchecked((1.0, GRID, y), (3, 4))
    np.testing.assert_array_equal(y, 3 * GRID + 1)
    assert (kernel.program, [size.name for size in kernel.sizes]) == (axpy(), ["N", "M"])
    assert {"numpy": "def axpy(", "llvm": "define "}[backend] in kernel.source


def test_a_size_that_only_an_output_has_is_given_by_name(backend):
    program = parsed("def f(C: Out[i64[N]]):\n for i in range(N): C[i] = i")
    assert lf.run(program, {"N": 3}, backend).unwrap()["C"].tolist() == [0, 1, 2]
    assert "give it by name" in str(lf.run(program, {}, backend).failure())
    assert "shape (-1,)" in str(lf.run(program, {"N": -1}, backend).failure())
    assert "too large" in str(lf.run(program, {"N": 2**70}, backend).failure())


def test_an_output_too_large_for_memory_is_a_refusal(backend):
    program = parsed("def f(C: Out[i64[N, N]]):\n pass")
    assert "C: i64[N, N] does not fit" in str(lf.run(program, {"N": 2**35}, backend).failure())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": 1, "X": GRID}, "needs an argument for Y"),
        ({"a": 1, "X": GRID, "Y": GRID, "Z": GRID}, "axpy(a, X, Y) has no parameter 'Z'"),
        ({"a": 1, "X": GRID, "Y": GRID.T}, "Y has shape (4, 3)"),
        ({"a": 1, "X": GRID, "Y": GRID.astype(int)}, "Y must hold float32"),
        ([1, GRID, GRID], "must be a dict by name"),
    ],
)
def test_wrong_arguments_are_a_refusal(backend, arguments, message):
    assert message in str(lf.run(axpy(), arguments, backend).failure())


@pytest.mark.parametrize("index", [-1, 4, 2**62])
def test_a_failed_index_check_is_a_refusal_or_an_index_error(backend, index):
    program = parsed("""
    def f(A: f32[N], P: i64[M], C: Out[f32[M]]):
        for i in range(M):
            C[i] = A[P[i]]
    """)
    picks = np.array([0, index])
    assert "A[" in str(lf.run(program, {"A": GRID[0], "P": picks}, backend).failure())
    with pytest.raises(IndexError):
        lf.build(program, backend).unwrap()(GRID[0], picks, np.zeros(2, np.float32))


@pytest.mark.parametrize("shape", ["N * 2**40, 2**10", "N * 2**30, N * 2**30, 2**20"])
def test_a_temporary_that_cannot_be_had_is_a_refusal_or_a_memory_error(backend, shape):
    corner = ", ".join("0" for _ in shape.split(","))
    program = parsed(f"""
    def f(A: f32[N], C: Out[f32[N]]):
        T = empty(f32[{shape}])
        for i in range(N):
            T[{corner}] = A[i]
            C[i] = T[{corner}]
    """)
    assert "not enough memory" in str(lf.run(program, {"A": GRID[0]}, backend).failure())
    with pytest.raises(MemoryError, match="not enough memory"):
        lf.build(program, backend).unwrap()(GRID[0], np.zeros(4, np.float32))


def test_the_program_is_verified(backend):
    scan = parsed("def f(A: InOut[f32[N]]):\n for i in range(1, N): A[i] = A[i - 1]")
    loop = scan.body[0]
    racy = scan.with_body([Map(loop.var, loop.start, loop.stop, "parallel", loop.body)])
    assert lf.build(racy, backend).failure().witness.tensor == "A"
    assert lf.run(racy, {"A": GRID[0]}, backend).failure().witness.tensor == "A"
    assert "expected a Program" in str(lf.build("def f(): pass", backend).failure())


def test_an_unknown_backend_is_answered_with_the_choices(backend):
    assert "choose from numpy, llvm" in str(lf.build(axpy(), backend.upper()).failure())
