"""Generated functions with loops, branches and writes in place, under `jit` and in plain Python."""

from functools import cache

import numpy as np
import pytest
from returns.result import Success

import loopfold as lf
from tests.loopfold.jitting.against_python import defined, judge
from tests.loopfold.jitting.drawn_control_flow import Call, draw
from tests.loopfold.jitting.drawn_effects import compile_every_stretch, draw_with_effects

SEEDS = range(20)


@cache
def verdict_on(seed):
    return judge(*draw(seed))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_jit_does_what_python_does(seed):
    assert not verdict_on(seed).fault, f"{verdict_on(seed).fault}\n\n{draw(seed)[0]}"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_effects_keep_their_order_and_count(seed, monkeypatch):
    compile_every_stretch(monkeypatch.setattr)
    source, calls = draw_with_effects(seed)
    assert not (fault := judge(source, calls).fault), f"{fault}\n\n{source}"


def test_most_functions_run_compiled_and_most_calls_raise_nothing():
    verdicts = [*map(verdict_on, SEEDS)]
    causes = [verdict.cause for verdict in verdicts if verdict.cause]
    assert len(causes) <= 0.2 * len(SEEDS), causes
    calls = sum(len(draw(seed)[1]) for seed in SEEDS)
    assert sum(verdict.raised for verdict in verdicts) <= 0.2 * calls


@pytest.mark.parametrize(
    ("right", "wrong", "difference"),
    [
        ("return 1.0", "return np.float64(1)", "the result"),
        ("return x * 0.0", "return x * -0.0", "the result"),
        ("return x[:]", "return x.copy()", "the memory of the result and argument x"),
        ("return 1, 2", "return [1, 2]", "the form of the result"),
        ("x[0] = 7; x[9]", "x[9]; x[0] = 7", "argument x"),
        ("x[9]", "1 // 0", "the error"),
    ],
)
def test_the_comparison_sees_a_wrong_compiler(right, wrong, difference, monkeypatch):
    miscompiled = defined(f"def f(x):\n    {wrong}\n")
    monkeypatch.setattr(lf, "jit", lambda _: miscompiled)
    verdict = judge(f"def f(x):\n    {right}\n", [Call(seed=0, n=3, m=3, p=0, q=1)])
    assert verdict.fault.startswith(f"{difference} differs")


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(40):\n        u = v\n        v = A[:]",
        "for i in range(40):\n        v = A[:]\n        if A[0, 0] < 9 - i:\n            u = v",
        "for i in range(40):\n        if A[0, 0] < i:\n            u = v = A[:]",
        "u = A[:]\n    v = u if A[0, 0] > 9 else A[:]",
        "u = A[:]\n    v = A[:] if A[0, 0] > 9 else u",
    ],
)
def test_two_views_of_the_same_elements_are_one_object_only_if_they_are_in_python(body):
    source = f"def f(y, A):\n    u = v = y\n    {body}\n    return u, v\n"
    assert not judge(source, [Call(814, 2, 3, 4, -2, "f8", "f8", "i8", "plain", False)]).fault


@pytest.mark.parametrize("inner_loops", [1, 2])
def test_an_array_that_inner_loops_leave_alone_is_still_the_argument(inner_loops):
    inner = """
        j = len(y)
        while j > 0 and y[j - 1] > 99:
            j -= 1
            v = y * 2"""
    source = f"def f(y):\n    v = y\n    for i in range(40):{inner * inner_loops}\n    return v\n"
    assert not judge(source, [Call(814, 5, 3, 4, -2, "f8", "f8", "i8", "plain", False)]).fault


@pytest.mark.parametrize(
    "statement",
    [
        "y[1:].fill(a)",
        "y[1] = getattr(a, 'ndim', 7)",
        "y[1] = hasattr(a, 'dtype')",
        "if y[2] < 9:\n            y[1] = hasattr(a, 'dtype')",
    ],
)
def test_no_write_is_lost_after_asking_for_what_only_one_type_of_a_number_has(statement):
    source = f"""def f(y):
    a = 0.0
    for i in range(40):
        {statement}
        y[0] += 1 + y[1] / 99
        if y[0] > 20:
            a = y[0]
"""
    assert not judge(source, [Call(814, 5, 3, 4, -2, "f8", "f8", "i8", "plain", False)]).fault


def test_a_view_that_replaces_another_of_the_same_argument_still_shares_its_memory():
    source = """def f(A, n, m):
    v = A[:, 0]
    for j in range(m):
        for i in range(0, n, 2):
            v = A[:, j]
    return v
"""
    calls = [Call(99, n, m, 0, 1, "f8", "f8", "i8", "plain", False) for n, m in ((2, 8), (3, 2))]
    assert not judge(source, calls).fault


@pytest.mark.parametrize("place", ["abs(k)", "step % k"])
def test_an_unrolled_loop_makes_few_symbols(place):
    function = defined(f"""def f(x, k):
    total = 0.0
    for step in [*range(40)]:
        total = total + x[{place}]
    return total
""")
    x, programs = np.arange(50.0), []
    jitted = lf.jit(function, schedule=lambda p: programs.append(p) or Success(p), strict=True)
    assert [jitted(x, k) for k in (3, 7, 5)] == [function(x, k) for k in (3, 7, 5)]
    assert max(len(program.integers) for program in programs) <= 2
