"""The hand-scheduled stencils of examples/, each beside its plain schedule."""

from functools import partial

import numpy as np

import loopfold as lf
from benchmarks.timing import interleaved
from examples import sliding_blur, time_tiled_heat

STENCILS = {
    "blur with a sliding window": (sliding_blur, sliding_blur.blur),
    "heat tiled in time": (time_tiled_heat, time_tiled_heat.heat),
}


def report() -> None:
    """Print a Markdown table, after checking that both schedules give the same bits."""
    print("| | plain, ms | scheduled, ms | vs plain |\n|---|--:|--:|--:|")
    for name, (example, program) in STENCILS.items():
        calls = {}
        for label in ("plain", "schedule"):
            kernel = lf.build(getattr(example, label)(program).unwrap(), "llvm").unwrap()
            calls[label] = partial(kernel, *example.problem().values())
            calls[label]()
        for pair in zip(*(call.args for call in calls.values()), strict=True):
            np.testing.assert_array_equal(*pair, err_msg=name)
        plain, ours = interleaved(calls, rounds=5).values()
        print(f"| {name} | {plain * 1e3:.1f} | {ours * 1e3:.1f} | {plain / ours:.2f} |", flush=True)


if __name__ == "__main__":
    report()
