"""The forward pass of a small classifier. The products go to BLAS, and the rest is fused."""

from itertools import pairwise

import numpy as np

import loopfold as lf


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x)))


@lf.jit
def predict(layers, x):
    for weights, bias in layers[:-1]:
        x = gelu(x @ weights + bias)
    weights, bias = layers[-1]
    logits = x @ weights + bias
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def problem(n=8192):
    """Random weights, and a batch of inputs."""
    rng = np.random.default_rng(0)
    layers = [
        (rng.standard_normal((m, k), np.float32) / m**0.5, rng.standard_normal(k, np.float32))
        for m, k in pairwise([64, 256, 256, 10])
    ]
    return layers, rng.standard_normal((n, 64), np.float32)


if __name__ == "__main__":
    probabilities = predict(*problem())
    print(f"The mean confidence is {probabilities.max(axis=1).mean():.3f}.")
