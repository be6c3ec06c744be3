"""Other functions and shapes of the same kinds, to show whether a lead is general."""

import numpy as np

from benchmarks.workloads import layer_norm, softmax


def swiglu(gate, up):
    return gate / (1.0 + np.exp(-gate)) * up


def log_sum_exp(x):
    top = np.max(x, axis=-1, keepdims=True)
    return top[:, 0] + np.log(np.sum(np.exp(x - top), axis=-1))


def standardise_columns(x):
    centred = x - np.mean(x, axis=0)
    return centred / np.sqrt(np.mean(centred * centred, axis=0))


def middle_axis_energy(x):
    return np.sum(x * x, axis=1)


def channel_means(x):
    return np.mean(x, axis=(0, 2, 3))


def squared_error(a, b):
    return np.sum((a - b) ** 2)


def unit_vectors(v):
    return v / np.sqrt(np.sum(v * v, axis=-1, keepdims=True))


def laplacian_twice(u):
    for _ in range(2):
        sides = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
        u = sides + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:] - 6 * u[1:-1, 1:-1, 1:-1]
    return u


def gaussian_density(points, samples):
    d = points[:, None] - samples[None, :]
    return np.mean(np.exp(-0.5 * d * d), axis=1)


def polar(x, y):
    return np.log1p(np.sqrt(x * x + y * y)), np.arctan2(y, x)


def integer_mix(a, b):
    return np.max(((a * 31 + b) ^ (a >> 3)) % 1009, axis=-1)


def softmax_down_columns(x):
    e = np.exp(x - np.max(x, axis=0, keepdims=True))
    return e / np.sum(e, axis=0, keepdims=True)


def flat_argmax(x):
    return np.argmax(x)


def huber_loss(a, b):
    d = np.abs(a - b)
    return np.mean(np.where(d < 1, 0.5 * d * d, d - 0.5))


def _normal(*shapes, dtype=np.float32, order="C"):
    """Arguments of these shapes, of which `scale` multiplies the leading size of the largest."""

    def make_args(rng, scale):
        largest = max(np.prod(shape) for shape in shapes)
        scaled = [(int(s[0] * scale), *s[1:]) if np.prod(s) == largest else s for s in shapes]
        spread = 1 if np.dtype(dtype).kind == "f" else 10_000
        return tuple((rng.standard_normal(s) * spread).astype(dtype, order=order) for s in scaled)

    return make_args


OTHER_WORKLOADS = {
    "swiglu": (swiglu, _normal((3001, 1111), (3001, 1111))),
    "log_sum_exp f64": (log_sum_exp, _normal((5000, 500), dtype=np.float64)),
    "softmax, rows of 100": (softmax, _normal((40_000, 100))),
    "softmax, rows of a million": (softmax, _normal((4, 1_000_000))),
    "softmax, Fortran order": (softmax, _normal((4096, 1024), order="F")),
    "softmax, down columns": (softmax_down_columns, _normal((4096, 1024))),
    "layer_norm, rows of 771": (layer_norm, _normal((5000, 771), (771,), (771,))),
    "standardise_columns": (standardise_columns, _normal((8000, 500))),
    "middle_axis_energy": (middle_axis_energy, _normal((64, 250, 250))),
    "channel_means": (channel_means, _normal((32, 40, 56, 56))),
    "squared_error": (squared_error, _normal((4_000_000,), (4_000_000,))),
    "huber_loss": (huber_loss, _normal((4_000_000,), (4_000_000,))),
    "flat_argmax": (flat_argmax, _normal((4096, 1024))),
    "unit_vectors, rows of 3": (unit_vectors, _normal((1_000_000, 3))),
    "laplacian_twice 3-D": (laplacian_twice, _normal((160, 160, 160))),
    "gaussian_density": (gaussian_density, _normal((10_000,), (500,))),
    "polar f64": (polar, _normal((1_000_000,), (1_000_000,), dtype=np.float64)),
    "integer_mix": (integer_mix, _normal((4000, 1000), (4000, 1000), dtype=np.int32)),
}
