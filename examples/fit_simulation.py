"""Fitting a simulation's parameters to measurements, with SciPy and a gradient from loopfold."""

import numpy as np
from scipy.optimize import minimize

import loopfold as lf


def spread(u, diffusion, growth, steps):
    """A population that wanders along a line and grows to a limit, stepped in place."""
    for _ in range(steps):
        inner = u[1:-1]
        inner += diffusion * (u[2:] - 2 * inner + u[:-2]) + 0.1 * growth * inner * (1 - inner)
    return u


def misfit(parameters, start, measured, steps):
    diffusion, growth = parameters
    return np.sum((spread(start, diffusion, growth, steps) - measured) ** 2)


def fit(steps=400):
    """The diffusion and the growth that best explain noisy measurements, made with 0.3 and 0.15."""
    start = 0.5 * np.exp(-(np.linspace(-10, 10, 200) ** 2))
    noise = np.random.default_rng(0).normal(0, 0.005, len(start))
    measured = spread(start.copy(), 0.3, 0.15, steps) + noise
    # The gradient works on a copy of `start`, so each trial begins from the same state.
    objective, data = lf.value_and_grad(misfit), (start, measured, steps)
    return minimize(objective, [0.1, 0.05], data, jac=True, bounds=[(0, 0.45), (0, 1)])


if __name__ == "__main__":
    result = fit()
    print("The fit has diffusion {:.3f} and growth {:.3f},".format(*result.x), end=" ")
    print(f"after {result.nfev} simulations.")
