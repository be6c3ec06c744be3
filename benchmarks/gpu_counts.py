"""What the ten workloads would do on a GPU, counted by the emulator and NVRTC, with no device."""

import inspect
from typing import NamedTuple

import numpy as np

import loopfold as lf
from benchmarks.workloads import WORKLOADS
from loopfold.testing import GpuRun, gpu_registers, run_in_emulator


class Counts(NamedTuple):
    run: GpuRun
    needed_bytes: int
    registers: int
    spilled_bytes: int


def counts_of(function, make_args, scale):
    """The schedule is that for the workload's full size, run on `scale` times its rows."""
    args = make_args(np.random.default_rng(0), scale)
    traced = lf.trace(function, *args).unwrap()
    hints = {"N": round(len(args[0]) / scale)}
    program = lf.auto_schedule("cuda", hints)(traced).unwrap()
    named = dict(zip(inspect.signature(function).parameters, args, strict=True))
    run = run_in_emulator(program, named).unwrap()
    registers, spills = zip(*gpu_registers(program).unwrap().values(), strict=True)
    needed = sum(array.nbytes for array in (*args, *run.outputs.values()))
    return Counts(run, needed, max(registers), sum(spills))


def report():
    names = "launches", "MB moved", "MB of arrays", "uncoalesced", "bank conflicts", "registers"
    print(f"| emulated, 1/8 of the rows | {' | '.join(names)} | spills |\n|---|{'--:|' * 7}")
    for name, workload in WORKLOADS.items():
        run, needed, registers, spilled = counts_of(*workload, scale=1 / 8)
        sizes = (f"{size / 1e6:.1f}" for size in (run.bytes_moved, needed))
        scattered = sum(run.uncoalesced.values())
        cells = name, run.launches, *sizes, scattered, run.bank_conflicts, registers, spilled
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
