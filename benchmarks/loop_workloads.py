"""Everyday programs with loops, branches and sizes that change, each with a run of calls.

The calls of a run are made in order, and may share an array that they update.
"""

import numpy as np


def heat_implicit(u, source, t, dt, steps, sweeps):
    """Backward Euler by Jacobi sweeps. One wall's temperature follows the time."""
    r = 40.0 * dt
    for _ in range(steps):
        rhs = u[1:-1, 1:-1] + dt * source[1:-1, 1:-1]
        for _ in range(sweeps):
            u[1:-1, 1:-1] = (
                rhs + r * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
            ) / (1 + 4 * r)
        t += dt
        u[0, :] = 1.0 + 0.5 * np.sin(3.0 * t)
        u[-1, :] = u[-2, :]
    return t


def warping_distance(a, b):
    """Dynamic time warping of two tracks."""
    n, m = len(a), len(b)
    cost = np.full((n + 1, m + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            squares = 0.0
            for k in range(a.shape[1]):
                squares += (a[i - 1, k] - b[j - 1, k]) ** 2
            best = min(cost[i - 1, j], cost[i, j - 1])
            if cost[i - 1, j - 1] < best:
                best = cost[i - 1, j - 1]
            cost[i, j] = np.sqrt(squares) + best
    return cost[n, m]


def eccentric_anomaly(mean, e, tolerance):
    """Kepler's equation, by Newton's method."""
    anomaly, change, steps = mean + e * np.sin(mean), np.inf, 0
    while change > tolerance:
        delta = (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
        anomaly = anomaly - delta
        change = np.abs(delta).max()
        steps += 1
    return anomaly, steps


def masked_softmax(scores, lengths):
    """Each batch is as wide as its longest row."""
    valid = np.arange(scores.shape[1]) < lengths[:, None]
    scores = np.where(valid, scores * 0.125, -1e9)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def decode_step(q, k, v, keys, values, position):
    """Attention of one new token, over a cache that it extends."""
    keys[:, position] = k
    values[:, position] = v
    scores = (keys[:, : position + 1] * q[:, None, :]).sum(axis=-1) / q.shape[-1] ** 0.5
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return (weights[:, :, None] * values[:, : position + 1]).sum(axis=1)


def _heat_calls(rng, scale):
    u, source = np.zeros((96 * scale, 96)), rng.random((96 * scale, 96))
    return [(u, source, 1.2 * k, 0.01, 120 * scale, 10) for k in range(3)]


def _warping_calls(rng, scale):
    return [(rng.normal(size=(80 * scale, 3)), rng.normal(size=(90 * scale, 3))) for _ in range(6)]


def _anomaly_calls(rng, scale):
    n = 100_000 * scale
    return [(rng.uniform(0, 2 * np.pi, n), rng.uniform(0, 0.1 * k, n), 1e-10) for k in range(2, 9)]


def _softmax_calls(rng, scale):
    return [
        (rng.standard_normal((128, n), dtype=np.float32), rng.integers(1, n + 1, 128))
        for n in rng.permutation(np.arange(300, 500) * scale).tolist()
    ]


def _decode_calls(rng, scale):
    keys, values = (np.zeros((12, 256, 64 * scale), np.float32) for _ in range(2))
    return [
        (*rng.standard_normal((3, 12, 64 * scale), dtype=np.float32), keys, values, position)
        for position in range(256)
    ]


LOOP_WORKLOADS = {
    "heat_implicit": (heat_implicit, _heat_calls),
    "warping_distance": (warping_distance, _warping_calls),
    "eccentric_anomaly": (eccentric_anomaly, _anomaly_calls),
    "masked_softmax": (masked_softmax, _softmax_calls),
    "decode_step": (decode_step, _decode_calls),
}
