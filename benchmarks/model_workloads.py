"""Workloads with matrix products or running sums, and products of other shapes."""

import numpy as np


def attention(q, k, v):
    scores = q @ np.swapaxes(k, -1, -2) * 0.125
    weights = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return weights / np.sum(weights, axis=-1, keepdims=True) @ v


def mlp_block(x, w1, b1, w2, b2):
    hidden = x @ w1 + b1
    return x + (hidden / (1 + np.exp(-hidden))) @ w2 + b2


def rbf_predict(x, support, weights):
    norms = np.sum(x * x, axis=1)[:, None] + np.sum(support * support, axis=1)[None, :]
    return np.exp(-0.05 * (norms - 2 * (x @ support.T))) @ weights


def logistic_gradient(x, y, w):
    chance = 1 / (1 + np.exp(-(x @ w)))
    return x.T @ (chance - y) / x.shape[0]


def rotate_tensors(r, stress):
    return np.einsum("nij,njk->nik", r, stress) @ np.swapaxes(r, 1, 2)


def normalised_cdf(x):
    running = np.cumsum(x * x, axis=1)
    return running / running[:, -1:]


def attention_by_einsum(q, k, v):
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) * 0.125
    weights = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return np.einsum("bhqk,bkhd->bqhd", weights / np.sum(weights, axis=-1, keepdims=True), v)


def layer(x, w):
    return np.tanh(x @ w * 0.05)


def layer_of_transpose(x, w):
    return np.tanh(x @ w.T * 0.05)


def weight_gradient(x, h, g):
    return x.T @ (g * (1 - h * h))


def _normal(*shapes, dtype=np.float32, divisors=()):
    """Arguments whose first axes grow with the scale if they are as long as the first one's."""

    def make(rng, scale):
        grown = [(int(n * scale) if n == shapes[0][0] else n, *rest) for n, *rest in shapes]
        pairs = zip(grown, divisors or [1] * len(shapes), strict=True)
        return tuple(rng.standard_normal(shape, dtype) / divisor for shape, divisor in pairs)

    return make


MODEL_WORKLOADS = {
    "attention": (attention, _normal(*[(8, 1024, 64)] * 3)),
    "mlp_block": (
        mlp_block,
        _normal((4096, 128), (128, 512), (512,), (512, 128), (128,), divisors=(1, 11, 1, 22, 1)),
    ),
    "rbf_predict": (rbf_predict, _normal((4096, 16), (2048, 16), (2048,))),
    "logistic_gradient": (
        logistic_gradient,
        _normal((100_000, 100), (100_000,), (100,), divisors=(1, 1, 10)),
    ),
    "rotate_tensors": (rotate_tensors, _normal(*[(200_000, 3, 3)] * 2, dtype=np.float64)),
    "normalised_cdf": (normalised_cdf, _normal((4096, 1024))),
}

PRODUCT_SHAPES = {
    "attention by einsum": (attention_by_einsum, _normal(*[(2, 512, 8, 64)] * 3)),
    "attention, 777 by 48": (attention, _normal(*[(8, 777, 48)] * 3)),
    "attention f64": (attention, _normal(*[(4, 1024, 64)] * 3, dtype=np.float64)),
    "layer, 1000 x 777 x 333": (layer, _normal((1000, 777), (777, 333))),
    "layer, 10 columns": (layer, _normal((100_000, 100), (100, 10))),
    "layer, 8 rows": (layer, _normal((8, 512), (512, 512))),
    "layer, 5,000 of 16 x 16": (layer, _normal(*[(5000, 16, 16)] * 2)),
    "layer f64, transposed": (
        layer_of_transpose,
        _normal((4096, 128), (512, 128), dtype=np.float64),
    ),
    "layer, 2048 x 1024 x 1024 (BLAS)": (layer, _normal((2048, 1024), (1024, 1024))),
    "weight_gradient": (weight_gradient, _normal(*[(20_000, 128)] * 3)),
}
