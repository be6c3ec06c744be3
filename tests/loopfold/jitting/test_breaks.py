import asyncio
import contextlib
import copy
import fractions
import functools
import logging
import sys
import traceback
import warnings
import weakref

import numpy as np
import pytest

import loopfold as lf
from loopfold.jitting import kernels
from loopfold.jitting.breaks.stretches import Declined
from tests.loopfold.jitting.agreement import assert_same, quietly

X = np.random.default_rng(0).integers(-8, 9, 20_000) / 4
EVENTS = []
TOTAL = 0


def note(*values):
    """An effect that no trace can take: it formats its arguments."""
    EVENTS.append(repr([np.sum(value) if np.ndim(value) else value for value in values]))
    return len(EVENTS)


def work(x):
    return (x * 2 + 1) * (x - 3) + np.abs(x)


def prints_between(x):
    y = work(x)
    note(y[0], work(y).sum())
    return work(y) - x


def draws(x):
    rng = np.random.default_rng(1)
    for step in range(12):
        x = np.clip(work(x), -2, 2) + 0.25 * rng.integers(0, 4, len(x))
        if step % 5 == 0:
            note(step, x)
    return x


def selects(x):
    y = work(x)
    kept = y[y > 0]
    return work(kept), np.unique(work(x))


def noisy_helper(x, label="helper"):
    y = work(x)
    note(label, y)
    return work(y)


def calls_a_helper(x):
    return noisy_helper(x + 1) + noisy_helper(x, label="again")


def keeps_views(x):
    y = work(x)
    part, same = y[10:], y
    note(part)
    part[:] = work(part)
    x[::2] = work(x[::2])
    note(same is y, part.base is not None)
    return y, x, part


def leaves_early(x):
    for step in range(50):
        y = work(x) / 8
        if note(step) % 2:
            continue
        if np.allclose(np.floor(y / 1e9), 0, atol=1) and step > 4:
            break
        x = np.clip(y, -1, 1)
    else:
        return None
    while (count := note(x)) % 4:
        x = np.clip(work(x), -1, 1)
    return x, step, count


def catches(x):
    try:
        y = work(x)
        x[0] = 5
        z = work(y)[np.array([0, len(x)])]
    except IndexError:
        z = work(y)
    finally:
        note(x[0])
    with contextlib.suppress(KeyError):
        z = work(z)
        {}[note(z)]
    return z


def shares_variables(x):
    scale = 1.0

    def scaled(v):
        note(scale)
        return work(v) * scale

    def double():
        nonlocal count
        count *= note(count)

    count = 1
    y = work(x)
    scale = y[3]
    y = scaled(y) + count
    double()
    return work(y) + count * scale


def changes_a_global(x):
    global TOTAL
    TOTAL = note(x) + work(x).sum()
    return work(x) + TOTAL


def binds_on_some_paths(x):
    if note(x) > 99:
        X = 1
    y = work(x) * 2
    note(y)
    return work(y) + X


class Base:
    def apply(self, x):
        note("base")
        return work(x)


class Derived(Base):
    __gain = 3

    def apply(self, x):
        y = super().apply(work(x)) * self.__gain
        logging.getLogger(__name__).debug("%s", y)
        return work(y)


def swallows_an_error(x):
    y = x
    note(y)
    y = work(x)
    z = work(y)
    with contextlib.suppress(KeyError):
        y = {}[note(z)]
    return y


def binds_in_expressions(x):
    last, y = 0, work(x)
    y[0] = (count := note(y))
    parts = [last := work(x) * k for k in (1, 2)]
    note(parts[0])
    return work(y), count, last


class Journal:
    def __init__(self):
        self.lines, self.write = [], note

    def flush(self):
        self.lines, self.write = [], abs
        return note("flushed")

    @staticmethod
    def __call__(x):
        return note(x)

    def __del__(self):
        EVENTS.append("closed")


def replaces_what_it_calls(x):
    journal = Journal()
    lines = journal.lines
    journal.lines.append(journal.flush())
    journal.write = note
    journal.write(journal.flush())
    return work(x) + journal(x), lines


def lets_go(x):
    journal = Journal()
    y = work(x)
    journal = None  # noqa: F841
    return work(y), note("after")


def evaluated(text):
    return eval(text, {}, sys._getframe(1).f_locals)


def names_a_variable_in_a_string(x):
    limit = note(x)
    y = work(x)
    limit = work(y).max()  # noqa: F841
    return evaluated("2 * limit"), y


def defines_a_function(x):
    def inner():
        note(inner.__qualname__)

    inner()
    return work(x)


def outcome(function):
    EVENTS.clear()
    x = X.copy()
    try:
        result = function(x)
    except NameError:
        result = NameError
    return (
        result,
        x,
        copy.copy(EVENTS),
        [part is x for part in result] if type(result) is tuple else 0,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        *(prints_between, draws, selects, calls_a_helper, keeps_views, leaves_early, catches),
        *(shares_variables, changes_a_global, binds_on_some_paths, Derived().apply),
        *(swallows_an_error, binds_in_expressions, replaces_what_it_calls, lets_go),
        *(names_a_variable_in_a_string, defines_a_function),
        functools.partial(noisy_helper, label="partial"),
        lambda x: work(work(x) + note(x)),
    ],
)
def test_each_effect_happens_once_and_the_rest_is_compiled(function):
    jitted = lf.jit(function)
    with warnings.catch_warnings(action="error"):
        for _ in range(3):
            assert_same(outcome(jitted), outcome(function))
    assert "compiled:\n" in jitted.explain(X)


def defines_a_coroutine(x):
    async def shift():
        nonlocal y
        y = y + 1

    y = work(x)
    asyncio.run(shift())
    return work(y)


def resizes(x):
    note(x)
    y = work(x)
    y.resize(5)
    return y


@pytest.mark.parametrize("function", [defines_a_coroutine, resizes])
def test_what_stretches_would_disturb_runs_as_written(function):
    with pytest.warns(lf.FallbackWarning):
        assert_same(outcome(lf.jit(function)), outcome(function))


def test_an_expression_that_is_too_deep_runs_as_written(tmp_path):
    (path := tmp_path / "deep.py").write_text(f"deep = lambda x: len(repr(x)){' + x[0]' * 400}")
    exec(compile(path.read_text(), path, "exec"), namespace := {})
    with pytest.warns(lf.FallbackWarning):
        assert lf.jit(namespace["deep"])(X) == namespace["deep"](X)


def test_a_closure_keeps_no_argument_alive():
    def function(x):
        def inner():
            note(x)
            return work(x)

        return inner()

    jitted, x = lf.jit(function), X.copy()
    jitted(x)
    x = weakref.ref(x)
    assert x() is None


def test_a_file_that_is_dropped_is_closed(tmp_path):
    def function(x, path):
        print(work(x).max(), file=open(path, "w"))  # noqa: SIM115
        return path.read_text()

    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        assert lf.jit(function)(X, tmp_path / "a") == function(X, tmp_path / "b")


def test_a_stretch_gives_back_no_global_that_it_reads():
    def function(x):
        note(x)
        x -= work(x) * np.float64(2)
        return repr(x[0])

    assert lf.jit(function)(X.copy()) == function(X.copy())


def test_a_view_that_crosses_a_break_is_still_one():
    y, _, part = lf.jit(keeps_views)(X.copy())
    assert np.shares_memory(y, part)


def test_an_error_points_at_the_users_line():
    def function(x, places):
        note(x)
        y = work(x)
        x[0] = 7
        return work(y)[places]

    jitted, x = lf.jit(function), X.copy()
    jitted(X.copy(), np.array([1]))
    with pytest.raises(IndexError) as raised:
        jitted(x, np.array([len(x)]))
    last = traceback.extract_tb(raised.tb)[-1]
    assert (last.name, last.line, x[0]) == ("function", "return work(y)[places]", 7)
    assert raised.value.__context__ is None


def test_explain_lists_each_break_before_any_call(capsys):
    def function(x):
        print("first")
        y = work(x)
        print("second")
        return y

    report, first = lf.jit(function).explain(X), function.__code__.co_firstlineno
    assert all(f"line {first + n}" in report for n in (1, 3))
    assert __file__ in report and "print" in report
    assert not capsys.readouterr().out


def test_strict_refuses_a_break():
    EVENTS.clear()
    with pytest.raises(lf.Refused):
        lf.jit(prints_between, strict=True)(X)
    assert not EVENTS


def test_a_stretch_of_little_work_is_not_compiled():
    jitted = lf.jit(prints_between)
    assert_same(jitted(X[:5]), prints_between(X[:5]))
    assert "nothing does enough work" in jitted.explain(X[:5])
    for _ in range(3):
        jitted(X)
    assert "compiled:\n" in jitted.explain(X)


def test_a_function_that_is_one_break_warns():
    with pytest.warns(lf.FallbackWarning, match="unique"):
        assert_same(lf.jit(lambda x: np.unique(x))(X), np.unique(X))


def test_a_long_loop_that_is_not_captured_has_its_step_compiled():
    def function(x):
        seen = {}
        for step in range(400):
            x = np.clip(work(x), -2, 2)
            seen[f"step {step}"] = x[step]
        return seen

    jitted = lf.jit(function)
    assert_same(jitted(X), function(X))
    assert "compiled:\n" in jitted.explain(X)


def test_views_count_towards_giving_up_on_a_loop():
    def windows(x):
        try:
            x = np.asarray(x)
        except ValueError:
            return None
        return np.array([x[i : i + 3] for i in range(2000)])

    jitted = lf.jit(windows)
    assert_same(jitted(X), windows(X))
    assert "too many operations" in jitted.explain(X)


def test_a_stretch_is_not_compiled_for_each_long_list():
    def marked(x, places):
        note(x[0])
        for place in places:
            x[place] = 1

    jitted, rng = lf.jit(marked), np.random.default_rng(0)
    for _ in range(3):
        places, ours, theirs = rng.integers(300, 999, 12).tolist(), X.copy(), X.copy()
        quietly(jitted, ours, places), marked(theirs, places)
        assert_same(ours, theirs)
    assert "nothing does enough work" in jitted.explain(X, places)


def test_the_work_in_a_test_with_a_break_is_compiled():
    def function(x):
        if work(x).sum() > note(x):
            x = -x
        return x

    jitted, line = lf.jit(function), function.__code__.co_firstlineno + 1
    assert_same(outcome(jitted), outcome(function))
    assert f"lines {line} to {line}" in jitted.explain(X)


def test_a_line_has_one_cause_in_the_users_names():
    def function(x):
        y = work(x)
        return y, fractions.Fraction(1, 3).limit_denominator(2)

    jitted = lf.jit(function)
    jitted(X)
    report = jitted.explain(X)
    assert report.count(", line ") == 1 and "part" not in report


def test_new_strings_are_not_traced_for_ever(monkeypatch):
    def function(x, label):
        note(label)
        return work(x)[: len(label)]

    jitted, traces, trace = lf.jit(function), [], kernels.trace_call
    monkeypatch.setattr(kernels, "trace_call", lambda *a, **k: traces.append(1) or trace(*a, **k))
    for n in range(300):
        assert_same(jitted(X, f"run {n:03}"), work(X)[:7])
    assert len(traces) < 150


def test_a_break_is_not_traced_again_for_each_statement_before_it(monkeypatch):
    def function(x):
        a = 1
        b = a + 1
        c = b + 1
        d = c + 1
        print(end="" * d)
        return work(x)

    failed = []
    monkeypatch.setattr(
        Declined, "__init__", functools.partialmethod(_noting, Declined.__init__, failed)
    )
    lf.jit(function)(X)
    assert [reached for reached in failed if reached and reached > 2] == [4]


def _noting(self, init, failed, refusal, reached):
    failed.append(reached)
    init(self, refusal, reached)


def test_a_value_that_a_kernel_cannot_make_is_not_said_to_be_returned():
    def function(x):
        total = work(x).sum
        note(x)
        return total()

    jitted = lf.jit(function)
    assert jitted(X) == function(X)
    assert "it makes a function" in jitted.explain(X)


def test_a_stretch_that_only_goes_through_long_lists_is_given_up(monkeypatch):
    def function(x, places):
        print(end="")
        return x[places]

    jitted, traces, trace = lf.jit(function), [], kernels.trace_call
    quietly(jitted, X, list(range(200)))
    monkeypatch.setattr(
        kernels, "trace_call", lambda f, *a, **k: traces.append(f) or trace(f, *a, **k)
    )
    for n in range(1, 4):
        assert_same(quietly(jitted, X, places := list(range(n, 200 + 2 * n))), X[places])
    assert all(traced is function for traced in traces)
