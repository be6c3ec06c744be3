"""Loops of steps: compiled once, with NumPy's bits."""

from random import Random

import numpy as np
import pytest

import loopfold as lf
from loopfold.testing import run_as_python
from loopfold.translators.rolling import roll
from tests.loopfold.jitting.agreement import assert_agrees
from tests.translators.rolling.steppers import STEPPERS, in_place_stencil


def grid():
    return np.random.default_rng(0).random((45, 43))


@pytest.mark.parametrize("stepper", STEPPERS)
def test_a_loop_is_rolled_and_gives_numpys_bits(stepper):
    traced = lf.trace(stepper, grid(), 41).unwrap()
    assert len(roll(traced).program.body) < len(traced.body) / 3
    assert_agrees(stepper, lambda: (grid(), 41))


def test_the_kernels_do_not_depend_on_the_number_of_steps():
    jitted, u = lf.jit(in_place_stencil, strict=True), np.ones((600, 600))
    few, many = (jitted.explain(u, steps).split("\n\n")[1] for steps in (10, 100))
    assert many == few.replace("range(10)", "range(100)")
    assert "in parallel(" in many and "in vector(" in many
    assert "compiled once, run 10 times" in jitted.explain(u, 10)


def test_a_few_steps_stay_unrolled_to_be_fused():
    traced = lf.trace(in_place_stencil, grid(), 2).unwrap()
    assert roll(traced).program is traced


def scattered(u):
    for k in range(36):
        u[k * k % 43] += u[k] * 0.5
    return u.max(axis=0)


def test_steps_that_do_not_repeat_are_scheduled_in_pieces():
    assert_agrees(scattered, lambda: (grid(),))


def run_moves(moves, steps, pick, u):
    """Registers that steps overwrite, update, swap and keep, at offsets that may move."""
    r, kept = [u.copy(), u * 2, u + 1], []
    for k in range(steps):
        for move, a, b, c in moves:
            at = (k if c else k * k) % 20
            if move == 0:
                r[a] = r[b] * 0.5 - r[c]
            elif move == 1:
                r[a] = r[b][::-1] + k
            elif move == 2:
                r[a][1:] = r[b][:-1] * 0.25
            elif move == 3:
                r[a], r[b] = r[b], r[a]
            elif move == 4:
                r[a][at] += r[b][: at + 1].max()
            elif move == 5:
                kept.append(r[a] - r[b])
            elif move == 6:
                r[a] = np.sort(r[b])
            elif k == steps // 2:
                kept.append(r[a])
    return r[0] + r[1], np.stack([r[2], *kept[pick]]) * 1


def check_random_steps(seed):
    """Whether anything was rolled."""
    random = Random(seed)
    moves = [[random.randrange(n) for n in (8, 3, 3, 3)] for _ in range(random.randint(2, 5))]
    steps, u = random.randint(12, 20), np.random.default_rng(seed).random(21)
    pick = random.choice([slice(None), slice(1), slice(-2, None), slice(None, None, 3)])
    rolled = roll(lf.trace(lambda u: run_moves(moves, steps, pick, u), u).unwrap())
    tables = {
        t.name: np.array([c.value for c in v], t.dtype.numpy) for t, v in rolled.tables.items()
    }
    results = run_as_python(lf.verify(rolled.program).unwrap(), {"u": u, **tables}, strict=True)
    for name, expected in zip(("out0", "out1"), run_moves(moves, steps, pick, u), strict=True):
        np.testing.assert_array_equal(results[name], expected, err_msg=f"seed {seed}")
    return bool(rolled.steps)


def test_random_steps_keep_their_meaning():
    assert sum(map(check_random_steps, range(10))) >= 3
