"""Whole programs, with products, loops, objects and breaks, on both GPU backends."""

import numpy as np
import pytest

import loopfold as lf
from benchmarks import everyday_workloads as everyday
from benchmarks import loop_workloads as loops
from benchmarks import model_workloads as models
from tests.backends.cuda.emulation import stand_in
from tests.backends.cuda.harness import assert_as_numpy

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("backend", ["cuda", "cupy"])]
RANDOM = np.random.default_rng(0)


def single(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def double(*shape):
    return RANDOM.standard_normal(shape)


def sample_in(low, high):
    return RANDOM.uniform(low, high, 900)


MOTION = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4), 0.01 * np.eye(4), 0.5 * np.eye(2)
CALLS = {
    models.attention: (single(2, 40, 64), single(2, 40, 64), single(2, 40, 64)),
    models.mlp_block: (single(37, 24), single(24, 50), single(50), single(50, 24), single(24)),
    models.rbf_predict: (single(6, 16), single(70, 16), single(70)),
    models.logistic_gradient: (single(300, 100), single(300), single(100) / 10),
    models.rotate_tensors: (double(200, 3, 3), double(200, 3, 3)),
    models.normalised_cdf: (single(70, 130),),
    loops.heat_implicit: (np.zeros((20, 24)), double(20, 24), 0.0, 0.01, 9, 10),
    loops.warping_distance: (double(14, 3), double(17, 3)),
    loops.eccentric_anomaly: (sample_in(0, 6), sample_in(0, 0.5), 1e-10),
    loops.masked_softmax: (single(20, 77), RANDOM.integers(1, 78, 20)),
    loops.decode_step: (*single(3, 4, 16), *single(2, 4, 50, 16), 33),
    everyday.lms_equalise: (*(double(2, 40) + 1j * double(2, 40)), np.zeros(7, complex), 0.01),
    everyday.kalman: (double(12, 2), *MOTION),
    everyday.option_value: (100.0, sample_in(60, 140), sample_in(0.1, 3), 0.03, sample_in(0.1, 1)),
    everyday.radial_profile: (double(900), double(900), sample_in(0, 2), 8),
    everyday.drawdowns: (double(70, 52), 2e-4, 0.01),
}


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_a_program(gpu, function, backend):
    tolerance = 1e-5 if np.result_type(CALLS[function][0]) == "f4" else 1e-12
    jitted = lf.jit(function, backend=backend, strict=True)
    assert_as_numpy(gpu, jitted, *CALLS[function], tolerance=tolerance)


def test_a_layer_keeps_its_state_on_the_device(gpu, backend):
    ours, theirs, x = everyday.NormSwish(24), everyday.NormSwish(24), single(50, 24)
    vars(ours).update({name: gpu.asarray(array) for name, array in vars(ours).items()})
    forward = lf.jit(everyday.NormSwish.forward, backend=backend)
    for _ in range(2):
        np.testing.assert_allclose(forward(ours, gpu.asarray(x)).get(), theirs.forward(x), 0, 1e-5)
    for name, array in vars(theirs).items():
        np.testing.assert_allclose(getattr(ours, name).get(), array, 0, 1e-5)


def test_the_work_on_both_sides_of_a_break_is_compiled(emulated, backend, capsys):
    def noisy(x):
        y = np.tanh(x) * 2 + x * x
        print("halfway")
        return np.exp(-y) * y + 1

    assert_as_numpy(emulated, lf.jit(noisy, backend=backend), single(100_000), tolerance=1e-6)
    assert capsys.readouterr().out == "halfway\n" * 2
    assert stand_in.events["launches"] == (2 if backend == "cuda" else 0)


def test_integers_and_sizes_become_symbols(gpu, backend):
    jitted = lf.jit(loops.decode_step, backend=backend, strict=True)
    for position in (3, 4, 17, 40):
        *arrays, _ = CALLS[loops.decode_step]
        assert_as_numpy(gpu, jitted, *arrays, position, tolerance=1e-5)


def test_the_gradient_of_a_lookup_and_a_time_loop(gpu, backend):
    def loss(table, at):
        u = table[at]
        for _ in range(12):
            u[1:] += 0.1 * np.sin(u[:-1])
        return np.sum(u * u)

    table, at = double(30), RANDOM.integers(0, 30, 700)
    got = lf.grad(loss)(gpu.asarray(table), gpu.asarray(at))
    np.testing.assert_allclose(got.get(), lf.grad(loss)(table, at), 1e-10)
