"""The tactics that backward sweeps need most."""

import numpy as np
import pytest

import loopfold as lf


def roughness(x):
    return ((x[2:] - x[:-2]) ** 2).sum()


def potential(x):
    return (1 / (1 + ((x[:, None] - x) ** 2).sum(axis=-1))).sum()


@pytest.mark.parametrize(
    ("loss", "shape", "tactic"),
    [(roughness, (300,), "peel_edges"), (potential, (300, 3), "turn_short_sums")],
)
def test_it_is_chosen_and_changes_nothing(loss, shape, tactic):
    x = np.random.default_rng(0).normal(size=shape)
    program = lf.trace(lf.grad(loss), x).unwrap()
    scheduled = lf.auto_schedule("llvm", {"N": 1000})(program).unwrap()
    assert tactic in {step.tactic for step in scheduled.history}
    got, wanted = lf.run(scheduled, {"x": x}, "llvm"), lf.run(program, {"x": x})
    np.testing.assert_allclose(got.unwrap()["out"], wanted.unwrap()["out"], 1e-9, 1e-12)
