"""Gradients: `lf.grad` beside `jax.jit(jax.grad(f))`, and a simulation beside `lax.scan`."""

import re
import statistics
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

import loopfold as lf
from benchmarks.namespaces import over
from benchmarks.timing import interleaved


def cross_entropy(logits, labels):
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_p = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -log_p[np.arange(len(labels)), labels].mean()


def layer_norm(parameters, target):
    x, gain, bias = parameters
    centred = x - x.mean(axis=1, keepdims=True)
    y = centred / np.sqrt((centred * centred).mean(axis=1, keepdims=True) + 1e-5) * gain + bias
    return ((y - target) ** 2).mean()


def total_variation(u, noisy):
    down, across = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
    return ((u - noisy) ** 2).sum() + 0.1 * np.sqrt(down**2 + across**2 + 1e-3).sum()


def lennard_jones(x):
    squares = ((x[:, None] - x[None, :]) ** 2).sum(axis=-1) + 0.5
    inverse = 1 / (squares * squares * squares)
    return (inverse * inverse - inverse).sum()


def network(layers, x, y):
    for weights, bias in layers[:-1]:
        x = np.tanh(x @ weights + bias)
    return ((x @ layers[-1][0] + layers[-1][1] - y) ** 2).mean()


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def _normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def _layers(rng, *widths):
    return [(_normal(rng, a, b) / a**0.5, _normal(rng, b)) for a, b in pairwise(widths)]


LOSSES = {
    cross_entropy: lambda r: (_normal(r, 2048, 1000), r.integers(0, 1000, 2048)),
    layer_norm: lambda r: (
        (_normal(r, 2048, 768), _normal(r, 768), _normal(r, 768)),
        _normal(r, 2048, 768),
    ),
    total_variation: lambda r: (_normal(r, 1500, 1500), _normal(r, 1500, 1500)),
    lennard_jones: lambda r: (r.uniform(0, 10, (1000, 3)),),
    network: lambda r: (_layers(r, 32, 64, 64, 8), _normal(r, 4096, 32), _normal(r, 4096, 8)),
    rosenbrock: lambda r: (r.standard_normal(2_000_000),),
}


def _jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def _compared(ours, theirs, args) -> dict[str, float]:
    """Seconds a call for each, once they are seen to agree."""
    jax = _jax()
    buffers = jax.tree.map(lambda x: jax.numpy.array(x) if np.ndim(x) else x, args)
    calls = {"jax": lambda: jax.block_until_ready(theirs(*buffers)), "ours": lambda: ours(*args)}
    for wanted, got in zip(*(jax.tree.leaves(call()) for call in calls.values()), strict=True):
        tolerance = 1e-4 if wanted.dtype == np.float32 else 1e-9
        scale = np.abs(wanted).max()
        np.testing.assert_allclose(got, wanted, tolerance, tolerance * scale, strict=True)
    return interleaved(calls)


def report_losses(losses=LOSSES) -> None:
    """Print a row for each loss, and the geometric mean of the ratios."""
    jax, ratios = _jax(), []
    print("| ms a gradient | jax.jit(jax.grad(f)) | lf.grad(f) | ratio |\n|---|--:|--:|--:|")
    for loss, make_args in losses.items():
        theirs = jax.jit(jax.grad(over(jax.numpy, loss)))
        times = _compared(lf.grad(loss), theirs, make_args(np.random.default_rng(0)))
        ratios.append(times["jax"] / times["ours"])
        cells = f"{times['jax'] * 1e3:.2f} | {times['ours'] * 1e3:.2f} | {ratios[-1]:.2f}"
        print(f"| {loss.__name__} | {cells} |", flush=True)
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")


def burgers(u, viscosity, steps):
    for _ in range(steps):
        u[1:-1] += viscosity * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.1 * u[1:-1] * (u[2:] - u[:-2])
    return (u * u).sum()


def _burgers_by_scan():
    jax = _jax()

    def loss(u, viscosity, steps):
        def step(u, _):
            change = viscosity * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.1 * u[1:-1] * (u[2:] - u[:-2])
            return u.at[1:-1].add(change), None

        return (jax.lax.scan(step, u, length=steps)[0] ** 2).sum()

    return jax.jit(jax.grad(loss, (0, 1)), static_argnums=2)


SIMULATIONS = {"jax": _burgers_by_scan, "ours": lambda: lf.grad(burgers, (0, 1))}
CELLS, STEPS = 10_000, 300


def _problem(steps):
    return np.sin(np.linspace(0, 20, CELLS)), 0.2, steps


def _peak_megabytes() -> float:
    """Linux only. `getrusage` would give the parent's peak."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _print_growth(contender: str, steps: int) -> None:
    """The MB that a gradient adds to the peak of a process that has made a short one."""
    gradient = SIMULATIONS[contender]()
    np.asarray(gradient(*_problem(40))[0])
    before = _peak_megabytes()
    np.asarray(gradient(*_problem(steps))[0])
    print(f"{_peak_megabytes() - before:.0f}")


def report_simulation() -> None:
    """Print the time and the memory of a time loop's gradient, also at ten times the steps."""
    columns = "lax.scan, ms | lf.grad, ms | ratio | lax.scan, peak MB | lf.grad, peak MB"
    print(f"| Burgers' equation in {CELLS:,} cells | {columns} |\n|---{'|--:' * 5}|")
    for steps in (STEPS, 10 * STEPS):
        times = _compared(SIMULATIONS["ours"](), SIMULATIONS["jax"](), _problem(steps))
        cells = [f"{times[name] * 1e3:.1f}" for name in SIMULATIONS]
        cells.append(f"{times['jax'] / times['ours']:.2f}")
        for name in SIMULATIONS:
            command = [sys.executable, "-m", "benchmarks.gradients", name, str(steps)]
            cells.append(subprocess.check_output(command, text=True).strip())
        print(f"| {steps:,} steps | {' | '.join(cells)} |", flush=True)


def report() -> None:
    """Print both tables."""
    report_losses()
    print()
    report_simulation()


if __name__ == "__main__":
    _print_growth(sys.argv[1], int(sys.argv[2]))
