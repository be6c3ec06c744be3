"""The workloads' speed-ups as a bar chart."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from benchmarks.throughput import Times

COLOURS = {"loopfold": "#0072b2", "torch.compile": "#e69f00", "jax.jit": "#999999"}


def draw(times: Times, path: Path) -> None:
    """Write one group of bars a workload: each library's speed as a multiple of NumPy's."""
    figure = Figure(figsize=(7.5, 6), layout="constrained")
    axes = figure.subplots()
    rows = np.arange(len(times))
    for place, (library, colour) in enumerate(COLOURS.items()):
        speedups = [row["NumPy"] / row[library] for row in times.values()]
        bars = axes.barh(rows + (place - 1) * 0.28, speedups, 0.28, color=colour, label=library)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
    axes.set_yticks(rows, list(times))
    axes.invert_yaxis()
    axes.set_xlabel("times as fast as NumPy")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "loopfold"}):
        figure.savefig(path, metadata={"Date": None})
