"""Captured loops under `jit`: NumPy's bits, and what `explain` says of them."""

import numpy as np
import pytest

import loopfold as lf
from loopfold.translators.tactics import limited_schedule
from tests.loopfold.jitting.agreement import assert_agrees
from tests.translators.tactics.steppers import STEPPERS, in_place_stencil, new_array_each_step


def grid():
    return np.random.default_rng(0).random((45, 43))


@pytest.mark.parametrize("stepper", STEPPERS)
def test_a_loop_of_steps_gives_numpys_bits(stepper):
    assert_agrees(stepper, lambda: (grid(), 41))


def test_the_kernels_do_not_depend_on_the_number_of_steps():
    u = np.ones((600, 600))
    few, many = (lf.jit(in_place_stencil).explain(u, n).split("\n\n")[1] for n in (100, 1000))
    assert many.count("\n") == few.count("\n")
    assert "in parallel(" in many and "in vector(" in many


def recurrences(a):
    last = np.zeros(len(a))
    for i in range(len(a)):
        for j in range(1, a.shape[1]):
            a[i, j] = a[i, j - 1] * 0.5 + a[i, j]
        last[i] = a[i, -1]
    return last


def row_sums(a):
    sums = np.zeros(len(a))
    for i in range(len(a)):
        sums[i] = a[i].sum()
    return sums


def sorted_rows(a):
    for i in range(len(a)):
        a[i] = np.sort(np.exp(a[i] * 2 + 1) - 3)


def first_negative(a):
    for i in range(len(a)):
        if a[i, 0] < 0:
            break
        a[i, 1] = 0


@pytest.mark.parametrize(
    ("function", "shape", "line", "verdict"),
    [
        (recurrences, (900, 900), 2, "on threads and in vectors"),
        (recurrences, (900, 900), 3, "in order, as a["),
        (row_sums, (900, 900), 2, "on threads"),
        (row_sums, (40, 40), 2, "independent, but too little work for threads"),
        (sorted_rows, (40, 9000), 1, "in order, as it makes library calls"),
        (first_negative, (40, 40), 1, "in order, as "),
    ],
)
def test_explain_says_how_each_loop_runs(function, shape, line, verdict):
    report = lf.jit(function).explain(np.ones(shape))
    assert f", line {function.__code__.co_firstlineno + line}: {verdict}" in report
    assert "runs in NumPy" not in report


def test_only_a_loop_that_is_mostly_library_calls_is_left_to_numpy():
    def copies_after_a_sort(x):
        x = np.sort(x)
        for i in range(1, len(x)):
            x[i] = x[i - 1]
        return x

    def sorts(x):
        for _ in range(100):
            x = np.sort(x)[::-1]
        return x

    assert "runs in NumPy" not in lf.jit(copies_after_a_sort).explain(np.ones(100_000))
    assert "it runs in NumPy: its loops are" in lf.jit(sorts).explain(np.ones(9))
    assert_agrees(sorts, lambda: (grid()[0],))


def test_a_loop_is_scheduled_again_once_its_arrays_have_grown_manifold(monkeypatch):
    hints = []

    def noted(backend, sizes, limits):
        hints.append(sizes)
        return limited_schedule(backend, sizes, limits)

    monkeypatch.setattr("loopfold.jitting.compiling.limited_schedule", noted)
    jitted = lf.jit(row_sums, strict=True)
    for rows in (40, 900, 20_000, 100_000, 50):
        np.testing.assert_array_equal(jitted(np.ones((rows, 9))), np.full(rows, 9))
    assert [hint["N"] // 1000 for hint in hints] == [0, 20]


def from_a_copy(u, n):
    for _ in range(n):
        old = u.copy()
        u[1:-1, 1:-1] = 0.5 * (old[2:, 1:-1] + old[1:-1, :-2])
        u[:, 0] = u[:, 1]


def until_it_is_low(u, _):
    u = u * 2
    while u[-1, 0] < 20:
        u[1:] = 0.5 * (u[1:] + u[:-1]) + 1
    return u


@pytest.mark.parametrize(
    "stepper", [in_place_stencil, new_array_each_step, from_a_copy, until_it_is_low]
)
def test_many_steps_on_a_large_array_take_turns_in_two_buffers(stepper):
    def arguments():
        return np.random.default_rng(0).random((300, 200)), 67

    assert "double_buffer(" in lf.jit(stepper).explain(*arguments())
    assert_agrees(stepper, arguments)


def test_a_recurrence_across_columns_runs_on_strips_of_rows_without_gathers():
    def smooth(a):
        for j in range(1, a.shape[1]):
            a[:, j] += 0.5 * a[:, j - 1]

    report = lf.jit(smooth).explain(np.ones((900, 300)))
    assert "move_steps_inward" in report and "in parallel(" in report and "in vector(" not in report
    assert_agrees(smooth, lambda: (np.random.default_rng(0).random((900, 300)),))


def test_a_count_under_a_condition_is_a_reduction_and_branches_choose_a_value():
    def leaky(x):
        count, y = 0, np.empty_like(x)
        for i in range(len(x)):
            if x[i] > 0.5:
                count += 1
            if x[i] > 0.2:
                y[i] = x[i]
            else:
                y[i] = 0.1 * x[i]
        return count, y

    report = lf.jit(leaky).explain(np.ones(200_000))
    assert "on threads and in vectors" in report and "else:" not in report
    assert_agrees(leaky, lambda: (np.random.default_rng(0).random(200_000),))


def test_a_table_that_each_step_makes_anew_gets_no_transposed_copy():
    def accumulate(a):
        for _ in range(40):
            made = np.sort(a, axis=1)
            for i in range(len(a)):
                for k in range(1, 20):
                    a[i, 0] += made[i, k]

    report = lf.jit(accumulate).explain(np.ones((50, 20)))
    assert "vectorize_outer_loops" in report and "cache_read" not in report
