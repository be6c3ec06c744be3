"""Heat spreading through a plate whose edges are held fixed, stepped in place."""

import numpy as np

import loopfold as lf


@lf.jit
def diffuse(u, alpha, dt, dx, steps):
    for _ in range(steps):
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += alpha * dt / dx**2 * laplacian
    return u


def problem(n=1000):
    """A cold plate with one hot edge and a hot square in the middle."""
    u = np.full((n, n), 20.0)
    u[0, :] = 100.0
    u[n // 3 : 2 * n // 3, n // 3 : 2 * n // 3] = 80.0
    alpha, dx = 1e-4, 1 / n
    return u, alpha, 0.2 * dx**2 / alpha, dx, 50


if __name__ == "__main__":
    plate = diffuse(*problem())
    print(f"The mean temperature is {plate.mean():.3f} degrees.")
