import copy
import runpy

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import (
    CountingSchedule,
    assert_is_not_traced_whole,
    assert_same,
    quietly,
)
from tests.loopfold.jitting.looping import SAMPLES, VECTORS


def outcome(function, args):
    """The result or the type of the error, the arguments afterwards, and which it returned."""
    args = copy.deepcopy(args)
    try:
        result = function(*args)
    except lf.Refused:
        raise
    except Exception as error:
        result = type(error)
    parts = result if type(result) is tuple else (result,)
    return result, args, [x is y for x in parts for y in args if type(y) is np.ndarray]


@pytest.mark.parametrize("name", SAMPLES)
def test_it_compiles_and_means_what_python_does(name):
    function, calls = SAMPLES[name]
    jitted = lf.jit(function, strict=True)
    for args in calls:
        assert_same(outcome(jitted, args), outcome(function, args))


def size_of(function, *args):
    return len(str(lf.trace(function, *args).unwrap()).splitlines())


@pytest.mark.parametrize(
    "name", [name for name, (_, calls) in SAMPLES.items() if calls[0][0] is VECTORS[0]]
)
def test_the_program_does_not_grow_with_the_steps(name):
    function, _ = SAMPLES[name]
    assert size_of(function, np.ones(100)) == size_of(function, np.ones(100_000)) < 300


def test_a_few_steps_over_arrays_are_unrolled_and_fuse():
    def smooth(x):
        return sum(x[k : len(x) - 8 + k] * (k + 1) for k in range(9))

    assert "kernels: 1," in lf.jit(smooth).explain(np.ones(1000))


def test_a_variable_that_only_an_error_leaves_unbound_is_not_carried():
    def windows(x):
        for i in range(len(x)):
            if x[i] < 5:
                window = x[:i]
            else:
                raise ValueError
            x[i] = window.sum()

    assert size_of(windows, np.ones(100)) == size_of(windows, np.ones(200))


def test_a_choice_among_many_arrays_is_refused():
    def last_window(x):
        window = x[:3]
        for i in range(len(x) - 3):
            window = x[i : i + 3] if x[i] > 0 else window
        window[0] = 5

    assert_is_not_traced_whole(last_window, np.ones(30))


def test_checks_that_the_sizes_settle_leave_the_loop():
    def shifted(x, y, count):
        for i in range(count):
            x[i] = y[i + 2]

    program = lf.trace(shifted, np.ones(50), np.ones(50), 40).unwrap()
    assert "assert N >= 42" in str(program)
    assert "doubt" not in str(program)


def test_changing_integers_and_sizes_cost_one_more_kernel():
    def step(m, t):
        return m[:, : t % 5 + 2] / (1 - 0.9**t)

    schedule = CountingSchedule()
    jitted = lf.jit(step, schedule=schedule, strict=True)
    for t in range(4, 60):
        assert_same(jitted(m := np.ones((3, 100 + t)), t), step(m, t))
    assert schedule.count == 2


def test_a_function_whose_file_was_edited_keeps_its_meaning(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    for i in range(len(x)):\n        x[i] += 1\n    return x\n")
    function = runpy.run_path(str(path))["f"]
    path.write_text(path.read_text().replace("+= 1", "+= 2"))
    assert_same(lf.jit(function, strict=True)(np.zeros(9)), np.ones(9))


@pytest.mark.parametrize("name", ["continue_and_break", "newton", "sparse_product", "histogram"])
def test_the_numpy_backend_runs_captured_loops(name):
    function, calls = SAMPLES[name]
    jitted = lf.jit(function, backend="numpy", strict=True)
    for args in calls:
        assert_same(outcome(jitted, args), outcome(function, args))


def test_a_caller_that_asks_for_errors_gets_them_from_inside_a_loop():
    def reciprocals(x):
        for i in range(len(x)):
            x[i] = 1 / x[i]

    jitted = lf.jit(reciprocals, strict=True)
    for x in (np.arange(1.0, 9), np.arange(-4.0, 4)):
        with np.errstate(divide="raise"):
            assert_same(outcome(jitted, (x,)), outcome(reciprocals, (x,)))


def defined_in_each_arm(x):
    if x.sum() > 0:

        def shifted(v):
            return v + 1
    else:

        def shifted(v):
            return v - 1

    return shifted(x)


def factors(value):
    yield 2.0 if value is None else 3.0


def signs(value):
    yield 1.0 if value is True else -1.0


def none_for_a_generator(x):
    return x * next(factors(None if x[0] > 0 else 3))


def truth_for_a_generator(x):
    return x * next(signs(bool(x[0] > 0)))


def changed_after_it_is_appended(x):
    rows, row = [], [0.0, 0.0]
    for value in x:
        row[0] = value
        row = [value, value]
        rows.append(row)
    return np.array(rows)


def slice_of_the_last_step(x):
    window = slice(0, 1)
    for i in range(len(x)):
        if x[i] > 2:
            window = slice(i, i + 2)
    return x[window].sum()


def count_in_an_error(x):
    error = ValueError()
    error.count = 0
    for _ in x:
        error.count += 1
    return x * error.count


def appended_twice(x):
    rows = []
    for i in range(len(x)):
        row = x + i
        rows.append(row)
        rows.append(row)
    rows[0][0] = 99
    return np.stack(rows)


@pytest.mark.parametrize(
    "function",
    [
        defined_in_each_arm,
        none_for_a_generator,
        truth_for_a_generator,
        appended_twice,
        slice_of_the_last_step,
        count_in_an_error,
        changed_after_it_is_appended,
    ],
)
def test_what_cannot_be_captured_keeps_its_meaning(function):
    jitted = lf.jit(function)
    for x in (VECTORS[0], -VECTORS[0]):
        assert_same(quietly(jitted, x), function(x))


def test_an_assumed_limit_on_a_size_is_not_the_length_of_a_buffer():
    def column_sums(x):
        total = 0
        for i in range(len(x)):
            total += i * i > x.shape[1]
        return total, x[:].sum(axis=0)

    jitted = lf.jit(column_sums, strict=True)
    jitted(np.ones((7, 8)))
    assert "f64[1073741824]" not in jitted.explain(np.ones((8, 10)))


def test_explain_lists_a_while_loop():
    function, calls = SAMPLES["newton"]
    line = function.__code__.co_firstlineno + 3
    assert f"while loop, line {line}: in order" in lf.jit(function).explain(*calls[0])


def test_short_loops_do_not_multiply_the_long_loops_inside_them():
    def nested(x, y, weights):
        for a in range(4):
            for b in range(4):
                for i in range(1, len(x)):
                    if a >= b:
                        x[i] = (x[i - 1] * y[a - b, i] + x[i]) / 2 + weights[b] * y[b, i]

    def layered(x, y, weights):
        for layer, scale in enumerate([0.5, 2]):
            nested(x, y * scale, weights)
            x += (y[0], weights[0])[layer]

    args = np.arange(20.0), np.arange(80.0).reshape(4, 20) / 80, np.arange(4.0)
    assert str(lf.trace(nested, *args).unwrap()).count("in range(1, ") <= 4
    for function in (nested, layered):
        assert_same(outcome(lf.jit(function, strict=True), args), outcome(function, args))


def test_a_few_steps_with_slices_from_memory_stay_a_loop():
    def tails(x, starts):
        for i in range(4):
            x[starts[i] : starts[i + 1]] += 1

    args = np.zeros(9), np.array([0, 2, 2, 5, 9])
    assert str(lf.trace(tails, *args).unwrap()).count("for n") == 2
    assert_same(outcome(lf.jit(tails, strict=True), args), outcome(tails, args))
