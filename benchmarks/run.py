"""Run the benchmarks and print their tables. Nothing else should be using the machine."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[0] = str(ROOT)  # In place of this folder, whose examples.py would hide the examples.
os.environ["LOOPFOLD_CACHE_DIR"] = ""  # A first call is timed cold.

from benchmarks import compiler, examples, gpu, gpu_counts, latency, loops, npbench, stencils  # noqa: E402
from benchmarks.model_workloads import MODEL_WORKLOADS, PRODUCT_SHAPES  # noqa: E402
from benchmarks.other_workloads import OTHER_WORKLOADS  # noqa: E402
from benchmarks.workloads import WORKLOADS  # noqa: E402
from loopfold.adt import Refused  # noqa: E402


def beside_the_peers(workloads, scale, **timing):
    from benchmarks import throughput  # Only these sections need all of the peers.

    return throughput.report(workloads, scale, **timing)


def workloads(options):
    times = beside_the_peers(WORKLOADS, 1)
    if options.chart:
        from benchmarks import chart

        chart.draw(times, options.chart)


def with_products(workloads):
    beside_the_peers(workloads, 1, settle_seconds=0.15)  # OpenBLAS's threads spin for 0.1 s.


def everyday(options):
    from benchmarks.everyday_workloads import EVERYDAY_WORKLOADS  # It needs SciPy.

    loops.report(EVERYDAY_WORKLOADS, scales=())


def gradients(options):
    from benchmarks.gradients import report  # It needs JAX.

    report()


def memory(options):
    # In this process, growth would hide in the memory that earlier sections freed.
    subprocess.run([sys.executable, "-m", "benchmarks.memory"], check=True)


def matmul(options):
    # These settings hold OpenBLAS to an older CPU's kernels, and it reads them as it loads.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    subprocess.run([sys.executable, "-m", "benchmarks.matmul"], env=environment, check=True)


def on_a_gpu():
    try:
        device = gpu.device_name()
    except Refused as missing:
        sys.exit(str(missing))
    for scale in (1, 16):
        print(f"\n## {device}, {scale} times the rows\n", flush=True)
        gpu.report(WORKLOADS, scale)


# The first three fork, so they come before any that starts a peer's threads or warms a compiler.
SECTIONS = {
    "npbench": npbench.report,
    "loops": lambda _: loops.report(),
    "everyday": everyday,
    "workloads": workloads,
    "ten-times": lambda _: beside_the_peers(WORKLOADS, 10),
    "others": lambda _: beside_the_peers(OTHER_WORKLOADS, 1),
    "models": lambda _: with_products(MODEL_WORKLOADS),
    "products": lambda _: with_products(PRODUCT_SHAPES),
    "gradients": gradients,
    "first-call": lambda _: latency.report_first_calls(),
    "second-process": lambda _: latency.report_second_processes(),
    "small-call": lambda _: latency.report_small_calls(),
    "examples": lambda _: examples.report(),
    "memory": memory,
    "matmul": matmul,
    "stencils": lambda _: stencils.report(),
    "rewrites": lambda _: compiler.report(),
    "gpu-counts": lambda _: gpu_counts.report(),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS)
    parser.add_argument("--chart", type=Path, help="where to write an SVG of the workloads")
    parser.add_argument("--gpu", action="store_true", help="time the workloads on a GPU instead")
    npbench.add_options(parser)
    options = parser.parse_args()
    sections = options.only or [name for name in SECTIONS if name != "npbench" or options.npbench]
    if "npbench" in sections and not options.npbench:
        parser.error("the npbench section needs --npbench PATH, a checkout of NPBench")
    for name, value in vars(options).items():
        if isinstance(value, Path):
            setattr(options, name, value.resolve())
    os.chdir(ROOT)
    if options.gpu:
        on_a_gpu()
        return
    for section in sorted(sections, key=list(SECTIONS).index):
        print(f"\n## {section}\n", flush=True)
        SECTIONS[section](options)


if __name__ == "__main__":
    main()
