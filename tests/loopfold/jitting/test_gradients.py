import copy
import math
import pickle
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

import loopfold as lf
from loopfold.adt import Alloc, Const, postorder
from tests.backends.cuda.conftest import emulated  # noqa: F401
from tests.loopfold.exercises.cells import execute
from tests.translators.derivatives.differences import slope_along

RNG = np.random.default_rng(0)
X, A = RNG.normal(size=5), RNG.normal(size=(5, 5)) + 3 * np.eye(5)
PLACES = np.array([0, 3, 3, -1, 0])
ON_EACH_BACKEND = pytest.mark.parametrize(
    "backend", ["numpy", pytest.param("llvm", marks=pytest.mark.slow)]
)


def assert_slopes(function, *args, backend="numpy"):
    """Compare with central differences, and see that the arguments stay. How many were smooth?"""
    before, numbers = copy.deepcopy(args), tuple(range(len(args)))
    value, gradients = lf.value_and_grad(function, numbers, backend=backend)(*args)
    np.testing.assert_equal(args, before)
    assert value == pytest.approx(function(*before))
    smooth = 0
    for n, gradient in zip(numbers, gradients, strict=True):
        direction = np.random.default_rng(n).normal(size=np.shape(args[n]))

        def along(x, n=n):
            return function(*copy.deepcopy((*args[:n], x, *args[n + 1 :])))

        assert np.shape(gradient) == np.shape(args[n])
        if (slope := slope_along(along, args[n], direction)) is not None:
            assert np.sum(gradient * direction) == pytest.approx(slope, rel=1e-5, abs=1e-6)
            smooth += 1
    return smooth


def defined(*lines):
    names = {"np": np, "math": math, "special": special, "lf": lf, "PLACES": PLACES}
    execute("\n    ".join(["def f(x, a, k):", *lines]), names)
    return names["f"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "value",
    [
        "a / a.sum(axis=0) * x[:, None] + a.std(axis=1) + a.max(axis=0) - a.min() * np.prod(x)",
        "a.T.reshape(-1)[::3].sum() * np.concatenate([x[::-1], np.roll(x, 2), np.tile(x, 2)])",
        "a[PLACES, PLACES[::-1]] * x[PLACES] + x[x > 0].sum() + np.pad(x, 1, 'edge')[2:]",
        "(a @ x) * (x @ a) + x @ x + (a @ a.T)[0] + np.outer(x, x)",
        "np.stack([a, a * a]) @ a + a[:1] @ np.stack([a, a.T]) + a[None] @ np.stack([a, a.T])",
        "np.einsum('ij,kj,k->ik', a, a, x) + np.einsum('ii', a) + np.inner(x, x) + np.vdot(x, x)",
        "np.tensordot(a[:, None] * a[:3], a[:3], ([2, 1], [1, 0])) + np.tensordot(a, a.T) * 0.1",
        "np.dot(np.stack([a, a.T]), a) + np.dot(x, np.stack([a, a * a]))[:, None]",
        "np.dot(a, np.stack([a, a.T])) * 0.1",
        "np.convolve(x, x[:3], 'same') + np.correlate(a[0], x[:2]).sum()",
        "np.cumsum(a, 0) + np.cumprod(x) + np.maximum.accumulate(x) + np.cumsum(a)[-5:]",
        "np.linalg.solve(a, x) + np.linalg.solve(a, a.T * x) + np.linalg.inv(np.stack([a, a.T]))",
        "np.linalg.solve(np.stack([a, a.T]), x) + np.linalg.solve(a, np.stack([a, a.T]))[:, 0]",
        "np.linalg.cholesky(a @ a.T + np.triu(a)) + np.linalg.slogdet(a)[1]",
        "np.linalg.det(a / 3) + np.linalg.det(np.stack([a, a.T * x]) / 3)",
        "np.sort(a, 0) + np.take_along_axis(a, np.argsort(a), 1) + np.diag(x) + np.trace(a)",
        "np.append(x, [2.0, np.nan])[:5] + np.insert(x, 1, 3.0)[1:] + np.delete(a, 1, 0)",
        "np.logaddexp(x, k) + np.clip(x, -0.5, k) + np.linalg.norm(a, axis=0) + abs(x) ** k",
        "x * math.sqrt(k) + k**3 / (1 + k) + max(k, 0.1) + np.exp(k) + float(k) + int(k * 9)",
        "np.average(a, 0, x * x) + np.average(a, -1, x * x, keepdims=True) + np.average(a) * k",
        "np.median(x) + np.median(a, 1) + np.median(a[:4], axis=0) + np.median(a)",
        "np.cov(a) + np.cov(x) + np.cov(a[:3], rowvar=False) + np.corrcoef(x, a[1])[0, 1]",
        "np.polyval(x, a / 3) + np.polyval([k, 1, 2], x) + np.append(x, k)[1:]",
        "np.interp(x * 3, np.arange(-1.5, 3) * k, a[0]) + np.interp(k, [0, 1], x[:2])",
        "np.trapezoid(x, dx=k) + np.trapezoid(a, x, axis=0) + np.trapezoid(a, a * a, axis=0)",
        "np.gradient(x) + np.gradient(a, k, axis=1) + np.gradient(a, k, 2)[0]",
        "np.cross(x[:3], a[:, :3]) + np.trace(a, 1) + np.vecdot(a, x)[:3]",
        "np.linalg.matrix_power(a / 3, 5) + np.linalg.multi_dot([x, a, a / 9])",
        "special.logsumexp(a, 1) + special.logsumexp(a * 300) + special.softmax(a, 0)",
        "special.log_softmax(a, 1) + special.gammaln(x * x + k) + special.log_expit(x)",
    ],
)
def test_numpys_functions(value):
    assert assert_slopes(defined(f"return np.sin({value}).sum()"), X, A, 0.4) == 3


STEPS = [
    "x[1:-1] += k * np.sin(x[2:] - 2 * x[1:-1] + x[:-2])",
    "x = np.tanh(a @ x) + k",
    "x, y = y * k, np.cos(x)",
    "a[:, PLACES] = np.sin(a * x)",
    "np.add.at(y, PLACES, np.sin(x))",
    "np.maximum.at(y, PLACES, x)",
    "x[x < 0] *= k",
    "a = np.sin(a.T + y)",
    "a[t % 5] *= np.cos(y)",
    "y[: t % 5] = np.cos(x[: t % 5] * s)",
    "s = math.cos(s * k) + x[t % 5]",
    "s = min(s, y.max())",
    "y = np.sin(np.cumsum(x)) / (1 + y.var())",
]


def drawn_block(random, depth):
    lines = []
    for _ in range(random.choice([1, 2, 2])):
        headers = [
            "if s > x[0]:",
            "for t in range(40):",
            "for t in range(3):",
            "for t in PLACES % 5:",
        ]
        if depth and random.random() < 0.6:
            inner = drawn_block(random, depth - 1)
            header = random.choice(headers)
            inner += ["if x[1] > 0.9: break"] * (header[0] == "f" and random.random() < 0.3)
            lines += [header, *(f"    {line}" for line in inner)]
        else:
            lines.append(random.choice(STEPS))
    return lines


@pytest.mark.parametrize(
    "seed", [3, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, *range(5, 18)))]
)
def test_drawn_functions(seed):
    body = drawn_block(Random(seed), 1)
    end = "return np.sin(x).sum() + np.sin(y) @ np.sin(a[1]) + s"
    function = defined("y, s, t = x * 0.5, k, 1", *body, end)
    assert assert_slopes(function, X, A / 4, 0.2, backend="numpy" if seed % 2 else "llvm")


def test_a_stencil_that_is_written_as_a_loop_has_a_parallel_adjoint():
    def f(x):
        total = 0.0
        for i in range(len(x) - 1):
            gap = x[i + 1] - x[i]
            total += gap * gap
        return total

    program = lf.trace(lf.grad(f), X).unwrap()
    assert lf.parallel("p0")(program).unwrap() and assert_slopes(f, X)


def test_moved_elements_are_followed_through_a_narrow_type():
    def f(x, narrow):
        return np.insert(narrow, 1, x).astype(float) @ np.arange(3002.0) % 7

    gradient = lf.grad(f, backend="numpy")(np.zeros(3000), np.zeros(2, np.float16))
    assert (gradient == np.arange(1, 3001).astype(np.float16)).all()


@pytest.mark.slow
def test_it_takes_cupy_arrays(emulated):  # noqa: F811
    import cupy

    def f(x, k):
        for _ in range(40):
            x[1:] += k * np.sin(x[:-1])
        return x.max() + (x * x).sum()

    gradient = lf.grad(f, (0, 1))
    for got, wanted in zip(gradient(cupy.asarray(X), 0.1), gradient(X, 0.1), strict=True):
        np.testing.assert_allclose(got.get(), wanted, 1e-9)


@ON_EACH_BACKEND
def test_ties_zeros_and_nans(backend):
    def f(x):
        return x.max() + np.prod(x) + np.where(x > 0, np.log(x), 0).sum()

    gradient = lf.grad(f, backend=backend)(np.array([2.0, 0, 2, 2]))
    assert gradient == pytest.approx([5 / 6, 8, 5 / 6, 5 / 6])


@pytest.mark.parametrize(
    "lines",
    [
        ["return np.sqrt(x)[1:].sum()"],
        ["return np.sqrt(x)[np.array([1, 2])].sum()"],
        ["y = np.sqrt(x)", "y[0] = 0", "return y.sum()"],
        ["y = np.sqrt(x)", "return np.maximum(y, 0.1).sum() + np.floor(y).sum()"],
        ["return np.delete(np.sqrt(x), 0).sum()"],
        ["s = 0.0", "for v in np.sqrt(x):", "    if v > 0: s += v", "return s"],
    ],
)
def test_a_value_that_is_not_used_hands_on_nothing(lines):
    assert lf.grad(defined(*lines), backend="numpy")(np.array([0.0, 1, 4]), A, 0).tolist() == [
        0,
        0.5,
        0.25,
    ]


def test_a_slope_that_does_not_exist_is_no_zero():
    assert np.isnan(lf.grad(lambda x: np.sqrt(x) ** 2)(0.0))


@ON_EACH_BACKEND
@pytest.mark.parametrize("shape", [(2,), (2, 2)])
@pytest.mark.parametrize("kept", ["np.where(np.isnan(y), 0, y)", "y[::2]", "np.fmax(y, 0)"])
def test_a_row_that_is_dropped_gives_no_nan_through_a_product(kept, shape, backend):
    gradient = lf.grad(defined("y = a @ x", f"return {kept}.sum()"), backend=backend)
    assert (gradient(np.ones(shape), np.array([[1, 2], [np.nan, 5], [3, 4]]), 0).T == [4, 6]).all()


@ON_EACH_BACKEND
@pytest.mark.parametrize(
    "step",
    [
        "h[t + 1] = np.sin(h[t] * x[:2] + h[t + 1]); h[t] *= 0.3 * x[:2]",
        "h[0] = np.sin(h[0] + x[:2]); h[34 - t] *= h[0]",
    ],
)
def test_a_time_loop_that_also_overwrites_a_row_keeps_few_states(step, backend):
    loop = ["for t in range(34):", f"    {step}", "    x += k * np.sin(x + h[t + 1, 0])"]
    function = defined("h = np.ones((36, 2)) * a[0, :2]", *loop, "return np.sin(h).sum() + x @ x")
    program = lf.trace(lf.grad(function), X, A, 0.1).unwrap()
    shapes = [part.tensor.shape for part in postorder(program) if isinstance(part, Alloc)]
    assert {shape[1:] for shape in shapes if shape[:1] == (Const(34),)} == {(Const(2),)}
    assert max(map(len, shapes)) == 2
    assert assert_slopes(function, X, A, 0.1, backend=backend) == 3


def test_a_gradient_has_the_form_and_the_types_of_its_argument():
    def f(p, scale):
        return (p["w"][0] * p["w"][1].T).sum() * p["b"] * scale + p["c"] ** 2

    w = np.ones((2, 3), np.float32)
    given = {"w": (w, w.T), "b": 2.0, "c": np.float32(3), "unused": [np.ones(2), None]}
    found = lf.grad(f)(given, scale=2)
    np.testing.assert_equal(
        found, {"w": (w * 4, w.T * 4), "b": 12, "c": 6, "unused": [[0, 0], None]}
    )
    assert [x.dtype for x in (*found["w"], found["b"], found["c"])] == ["f4", "f4", "f8", "f4"]


def test_a_float_argument_is_never_a_constant_of_the_kernel():
    def f(k, x):
        return (x**k).sum() * math.exp(k) if k > 1 else k * k

    gradient, x = lf.grad(f), np.ones(3, np.float32)
    for k, wanted in ((2.0, 3 * math.exp(2)), (3.0, 3 * math.exp(3)), (0.5, 1)):
        assert gradient(k, x) == pytest.approx(wanted)


def test_arrays_from_outside_are_read_on_each_call_and_never_written():
    model = SimpleNamespace(w=np.ones(3))

    def f(x):
        model.w *= x
        return model.w @ x

    gradient, x = lf.grad(f), np.arange(3.0)
    x.flags.writeable = False
    assert gradient(x).tolist() == [0, 2, 4] and model.w.tolist() == [1, 1, 1]
    model.w[:] = 2
    assert gradient(x).tolist() == [0, 4, 8]


def test_one_array_given_twice_is_two_arguments():
    assert lf.grad(lambda x, y: x @ (y * y))(X, X) == pytest.approx(X * X)


def test_gradients_nest_and_go_inside_a_jitted_loop():
    assert lf.grad(lf.grad(lambda x: (x - 1) ** 2 * x))(1.0) == 2
    assert lf.grad(lf.grad(lambda x: np.logaddexp(0, x)))(0.0) == pytest.approx(0.25)
    assert lf.grad(lambda x: x * lf.grad(lambda y: x * y)(1.0))(3.0) == 6
    slope = lf.grad(lambda w: ((w - X) ** 2).sum())

    @lf.jit(strict=True)
    def descend(w):
        for _ in range(100):
            w = w - 0.25 * slope(w)
        return w

    assert descend(np.zeros(5)) == pytest.approx(X)


def test_a_hessian_times_a_vector():
    def along(x, v):
        return lf.value_and_grad(lambda a, x: (a * x**3).sum(), argnums=1)(2.0, x)[1] @ v

    assert lf.grad(along, backend="numpy")(X, A[0]) == pytest.approx(12 * X * A[0])


def test_it_compiles_again_as_often_as_it_must():
    gradient = lf.grad(lambda x, k: x * float(str(k)), backend="numpy")
    assert [gradient(1.0, n + 0.5) for n in range(14)] == [n + 0.5 for n in range(14)]


def test_other_results_pass_through_and_it_pickles():
    (value, other), gradient = lf.value_and_grad(lambda x: (x @ x, {"twice": 2 * x}), has_aux=True)(
        X
    )
    assert value == pytest.approx(X @ X) and (other["twice"] == gradient).all()
    assert pickle.loads(pickle.dumps(lf.grad(np.sum)))(X).tolist() == [1] * 5


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("y = np.i0(x)", "numpy.i0 has no derivative"),
        ("y = abs(np.fft.fft(x))", "has no derivative|complex"),
        ("y = np.nextafter(x, 9)", "to_bits"),
        ("y = np.nextafter(x, 9, out=x)", "to_bits"),
        ("y = x * np.random.rand()", "random"),
        ("y = x * float(str(k))", "Python needs"),
        ("y = np.unique(x)", "not traced"),
    ],
)
def test_what_has_no_derivative_is_refused_with_its_line(line, reason):
    with pytest.raises(lf.Refused, match=reason) as refused:
        lf.grad(defined("x = x * k", line, "return y.sum()"), (0, 2))(X, A, 0.5)
    assert refused.value.refusal.line == 3


@pytest.mark.parametrize(
    ("result", "args", "reason"),
    [
        ("x", (X, A, 1), r"an array of float64 with the shape \(5,\)"),
        ("(x > 0).sum()", (X, A, 1), "int64"),
        ("x[0], x[1]", (X, A, 1), "tuple"),
        ("x * 1.0", (3, A, 1), "argument 0 holds a value of type int"),
        ("x.sum() * 1.0", (PLACES, A, 1), "argument 0 holds an array of int64"),
    ],
)
def test_the_result_and_the_argument_must_be_real(result, args, reason):
    with pytest.raises(lf.Refused, match=reason) as refused:
        lf.grad(defined(f"return {result}"))(*args)
    assert refused.value.refusal.line == 1


def test_numpys_own_errors_are_raised():
    with pytest.raises(IndexError, match="out of bounds"):
        lf.grad(lambda x, i: x[i].sum())(X, np.array([7]))
    with pytest.raises(ValueError, match="broadcast"):
        lf.grad(lambda x: (x + x[:2]).sum())(X)
