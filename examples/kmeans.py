"""One step of Lloyd's algorithm: assign each point to its nearest centre, and move the centres."""

import numpy as np

import loopfold as lf


@lf.jit
def kmeans_step(points, centres):
    distances = np.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=-1)
    labels = np.argmin(distances, axis=1)
    members = (labels[:, None] == np.arange(len(centres))).astype(points.dtype)
    counts = members.sum(axis=0)[:, None]
    return np.where(counts > 0, members.T @ points / np.maximum(counts, 1), centres), labels


def problem(n=100_000):
    """Points in 16 blobs in 8 dimensions, and some of them as the first centres."""
    rng = np.random.default_rng(0)
    blobs = 4 * rng.standard_normal((16, 8))
    points = blobs[rng.integers(16, size=n)] + rng.standard_normal((n, 8))
    return points, points[:16].copy()


if __name__ == "__main__":
    points, centres = problem()
    for _ in range(20):
        centres, labels = kmeans_step(points, centres)
    print(
        f"The mean squared distance is {np.sum((points - centres[labels]) ** 2) / len(points):.3f}."
    )
