import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Alloc, Map, postorder
from loopfold.backends.sizes import value_of
from loopfold.testing import run_as_python
from tests.backends.cuda.conftest import emulated  # noqa: F401
from tests.translators.derivatives.differences import check


def parsed(signature, *lines):
    return lf.parse("\n    ".join([f"def f({signature}, loss: Out[f64]):", *lines])).unwrap()


def gradient(program, **arguments):
    derivative = lf.differentiate(program, "loss", ("X",)).unwrap()
    arguments = {name: np.array(values) for name, values in arguments.items()}
    with np.errstate(all="ignore"):
        return run_as_python(derivative, arguments)["X_grad"]


def summing(term, ends="N", signature="X: f64[N]"):
    return parsed(
        signature, "loss[()] = 0.0", f"for i in range({ends}):", f"    loss[()] += {term}"
    )


STEPS = parsed(
    "X: InOut[f64[N]], a: f64, Times: f64[T]",
    "for t in range(T):",
    "    for i in range(1, N):",
    "        X[i] += a * sin(X[i - 1] * X[i])",
    "loss[()] = 0.0",
    "for i in range(N):",
    "    loss[()] += X[i] * X[i]",
)


@pytest.mark.parametrize("extra", ["pass", "s += X[i]"], ids=["alone", "beside other work"])
@pytest.mark.parametrize(("op", "sign"), [("maximum", 1), ("minimum", -1)])
def test_ties_share_equally_with_the_first_value_too(op, sign, extra):
    lines = ["s = 0.0", "loss[()] = X[0]", "for i in range(1, N):", f"    {extra}"]
    program = parsed("X: f64[N]", *lines, f"    loss[()] = {op}(loss[()], X[i])")
    shares = gradient(program, X=sign * np.array([3.0, 1, 3, 3, 2]))
    np.testing.assert_allclose(shares, np.array([1, 0, 1, 1, 0]) / 3)
    assert gradient(program, X=sign * np.array([1.0, 1, 3, 3])).tolist() == [0, 0, 0.5, 0.5]


@pytest.mark.parametrize(
    "term", ["where(X[i] > 0, sqrt(X[i]), X[i])", "sqrt(X[i]) if X[i] > 0 else X[i]"]
)
def test_the_arm_that_is_not_chosen_gives_no_nan(term):
    assert gradient(summing(term), X=[-1.0, 0.0, 4.0]).tolist() == [1, 1, 0.25]


def test_a_lazy_choice_still_guards_its_loads():
    assert gradient(summing("X[i] * X[i + 1] if i < N - 1 else X[i]"), X=[2.0, 3, 5]).tolist() == [
        3,
        7,
        4,
    ]


def test_a_long_chain_of_shared_choices_stays_short():
    parts = [f"_{n + 1} = _{n} * 2.0 if X[0] > {n} else _{n}" for n in range(40)]
    assert gradient(parsed("X: f64[1]", "_0 = X[0]", *parts, "loss[()] = _40"), X=[2.5]) == 8


@pytest.mark.parametrize(
    "term",
    ["(X[i + 2] - X[i]) * X[i + 1]", "X[N - 1 - i] * X[i]"],
)
def test_the_adjoint_of_a_stencil_is_parallel(term):
    program = summing(term, "N - 2")
    derivative = lf.differentiate(program, "loss", ("X",)).unwrap()
    last = derivative.body[-1]
    assert lf.verify(
        derivative.with_body([*derivative.body[:-1], last.with_body(last.body, "parallel")])
    ).unwrap()
    assert lf.reads(last) >= {program.params[0].tensor}
    assert check(program, {"X": np.linspace(0, 1, 6)}, ["X"])


@pytest.mark.parametrize("element", ["X[j]", "X[i + j]", "X[i - j + 2]"])
def test_the_adjoint_of_a_broadcast_or_a_window_is_a_gather(element):
    lines = ["loss[()] = 0.0", "for i in range(N):", "    for j in range(3):"]
    program = parsed(
        "W: f64[N, 3], X: f64[N + 3]", *lines, f"        loss[()] += W[i, j] * sin({element})"
    )
    derivative = lf.differentiate(program, "loss", ("X",)).unwrap()
    loop = derivative.body[-1]
    assert loop.body[0].body[0].indices == (loop.var,)
    assert check(program, {"W": np.arange(12.0).reshape(4, 3), "X": np.arange(7.0)}, ["X"])


@pytest.mark.parametrize("steps", [0, 1, 2, 3, 4, 5, 15, 16, 17])
def test_checkpoints_suit_any_number_of_steps(steps):
    arguments = {"X": np.linspace(0, 1, 4), "a": np.float64(0.1), "Times": np.zeros(steps)}
    assert check(STEPS, arguments, ["X", "a"])


def test_a_time_loop_keeps_about_the_square_root_of_its_states():
    derivative = lf.differentiate(STEPS, "loss", ("X", "a")).unwrap()
    loops = {part.var: 0 for part in postorder(derivative) if isinstance(part, Map)}
    sizes = {**loops, lf.adt.Var("N"): 1000, lf.adt.Var("T"): 10_000}
    tensors = {part.tensor for part in postorder(derivative) if isinstance(part, Alloc)}
    elements = sum(np.prod([value_of(n, sizes) for n in x.shape]) for x in tensors)
    assert elements < 210 * 1000


def test_a_history_is_read_where_it_lies():
    lines = ["H = empty(f64[T + 1, N])", "for i in range(N):", "    H[0, i] = X[i]"]
    lines += ["for t in range(T):", "    for i in range(N):", "        H[t + 1, i] = sin(H[t, i])"]
    program = parsed("X: f64[N], Times: f64[T]", *lines, "loss[()] = H[T, 0]")
    assert "kept" not in str(lf.differentiate(program, "loss", ("X",)).unwrap())
    assert check(program, {"X": np.ones(2), "Times": np.zeros(5)}, ["X"])


def test_a_derivative_is_scheduled_by_hand_and_a_schedule_is_ignored():
    program = summing("X[i] * X[i]")
    derivative = lf.differentiate(lf.vectorize("i")(program).unwrap(), "loss", "X").unwrap()
    assert derivative == lf.differentiate(program, "loss", "X").unwrap()
    steps = lf.seq(lf.split("p0", 4), lf.parallel("p0_o"))
    results = lf.run(steps(derivative).unwrap(), {"X": np.arange(6.0)}, "llvm").unwrap()
    assert results["X_grad"].tolist() == [0, 2, 4, 6, 8, 10]


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
@pytest.mark.slow
def test_it_runs_on_a_gpu(backend, emulated):  # noqa: F811
    import cupy

    def run(program, arguments):
        on_device = {name: cupy.asarray(x) for name, x in arguments.items()}
        results = lf.run(lf.auto_schedule(backend)(program).unwrap(), on_device, backend).unwrap()
        return {name: x.get() for name, x in results.items()}

    arguments = {"X": np.linspace(0, 1, 4), "a": np.float64(0.1), "Times": np.zeros(5)}
    assert check(STEPS, arguments, ["X", "a"], run=run)


@pytest.mark.parametrize(
    ("of", "wrt", "reason"),
    [
        ("Y", "X", "Y must be one number"),
        ("X", "X", "X is only an input"),
        ("loss", "Y", "Y is only an output"),
        ("loss", "K", "K has the type i64"),
        ("loss", "Z", "there is no parameter 'Z'"),
    ],
)
def test_the_wrong_parameters_are_refused(of, wrt, reason):
    program = parsed("X: f64[2], K: i64[2], Y: Out[f64[2]]", "loss[()] = X[0]")
    assert reason in str(lf.differentiate(program, of, (wrt,)).failure())


@pytest.mark.parametrize(
    ("line", "name"),
    [('call("i0", [X], [T])', "numpy.i0"), ("T[0] = from_bits(to_bits(X[0]) + 1)", "to_bits")],
)
def test_what_has_no_derivative_is_refused_only_on_the_way_to_the_result(line, name):
    start = "T = empty(f64[1])", "T[0] = 0.0"
    program = parsed("X: f64[1], Y: f64[1]", *start, line, "loss[()] = T[0] * Y[0]")
    refusal = lf.differentiate(program, "loss", ("X",)).failure()
    assert name in refusal.reason and refusal.line == 4
    assert check(program, {"X": np.ones(1), "Y": np.ones(1)}, ["Y"])
