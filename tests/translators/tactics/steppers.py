"""Python loops of `n` steps, each of which carries its values in another way."""

import numpy as np


def in_place_stencil(u, n):
    for _ in range(n):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] - 3 * u[1:-1, 1:-1])


def new_array_each_step(u, n):
    for _ in range(n):
        new = u.copy()
        new[1:-1] = 0.5 * (u[2:] + u[:-2])
        u = new
    return u


def swapped_buffers(u, n):
    a, b = u.copy(), u * 2
    for _ in range(n):
        b[1:] = a[:-1] * 0.5 + a[1:] * 0.25
        a, b = b, a
    return a, b


def two_steps_back(u, n):
    before = u * 0.5
    for _ in range(n):
        before, u = u, u - 0.5 * before + 0.1 * np.roll(u, 1, axis=1)
    return u


def renormalised(u, n):
    for _ in range(n):
        u = u / u.max(axis=1, keepdims=True) + 1
    return u


def moving_rows(u, n):
    for k in range(1, n):
        u[k] = u[k - 1] * 0.5 + u[k]


def elimination(u, n):
    for k in range(n):
        u[k + 1 :, k] /= u[k, k] + 100
        u[k + 1 :, k + 1 :] -= u[k + 1 :, k : k + 1] * u[k : k + 1, k + 1 :]


def shrinking(u, n):
    for _ in range(n):
        u = 0.5 * u[:, 1:] + 0.25 * u[:, :-1]
    return u


def constants_of_the_step(u, n):
    for k in range(n):
        u[0] = np.sqrt(0.1 * k)
        u[1:] = u[:-1] * (1 / (k + 1)) + k * k


def accumulated_products(u, n):
    x, v = u.copy(), u * 0.3
    for _ in range(n):
        x += 0.1 * v
        v[1:] = v[:-1] * 0.9
    return x


def kept_results(u, n):
    peaks = []
    for _ in range(n):
        u[1:] = u[:-1] * 0.9
        peaks.append(u.max(axis=0))
    return np.stack(peaks)


def last_temporary_returned(u, n):
    for _ in range(n):
        change = u[1:] - u[:-1]
        u[1:] -= 0.1 * change
    return change * 2


def library_calls(u, n):
    for _ in range(n):
        u = np.sort(u * 0.9 - 0.1, axis=0)[::-1] + u
    return u


def nested(u, n):
    for sweep in range(n // 8):
        for k in range(1, 20):
            u[k] = u[k - 1] * (0.5 / (k + sweep)) + u[k]
        u[0] = u[19]


def elementwise(u, n):
    for k in range(4 * n):
        u = u * 0.99 + 1 / (k + 1)
    return u


STEPPERS = [
    in_place_stencil,
    new_array_each_step,
    swapped_buffers,
    two_steps_back,
    renormalised,
    moving_rows,
    elimination,
    shrinking,
    constants_of_the_step,
    accumulated_products,
    kept_results,
    last_temporary_returned,
    library_calls,
    nested,
    elementwise,
]
