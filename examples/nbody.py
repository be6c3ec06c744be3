"""Bodies that attract each other by gravity, moved by leapfrog steps."""

import numpy as np

import loopfold as lf

G = 1.0
SOFTENING = 0.05


def accelerations(position, mass):
    offset = position[None, :, :] - position[:, None, :]
    distance_squared = np.sum(offset**2, axis=-1) + SOFTENING**2
    pull = mass / (distance_squared * np.sqrt(distance_squared))
    return G * np.sum(offset * pull[:, :, None], axis=1)


@lf.jit
def advance(position, velocity, mass, dt, steps):
    for _ in range(steps):
        position += 0.5 * dt * velocity
        velocity += dt * accelerations(position, mass)
        position += 0.5 * dt * velocity
    return position, velocity


def problem(n=1000):
    """A cloud of bodies at rest."""
    rng = np.random.default_rng(0)
    return rng.standard_normal((n, 3)), np.zeros((n, 3)), rng.uniform(0.5, 1.5, n) / n, 0.01, 10


if __name__ == "__main__":
    position, velocity, mass, dt, steps = problem()
    advance(position, velocity, mass, dt, steps)
    print(f"The kinetic energy is {0.5 * np.sum(mass[:, None] * velocity**2):.6f}.")
