"""The emulator as a device for the backend's own launcher."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from loopfold.adt import Call, DType, Program
from loopfold.adt.refusal import accepted, refusing
from loopfold.backends import build
from loopfold.backends.binder import Binder
from loopfold.backends.calls import run_call
from loopfold.backends.copies import prepared
from loopfold.backends.cuda.launcher import Launcher
from loopfold.testing.emulator.modules import Module, aligned_zeros
from loopfold.testing.emulator.traffic import Traffic


@dataclass(frozen=True, slots=True)
class GpuRun:
    """What a program did in the emulator. These are counts, and no measure of time."""

    outputs: Mapping[str, Any] = field(repr=False)
    """The Out and InOut arrays."""
    launches: int
    """Kernels launched. Library calls are not counted here or below."""
    waits: int
    """Times that the host waited for a value from the device."""
    bytes_moved: int
    """Device memory read and written, in whole sectors of 32 bytes and with no cache."""
    uncoalesced: Mapping[str, int]
    """By array, the accesses of a warp that touched twice the sectors that they needed, or more."""
    bank_conflicts: int
    """Extra turns at shared memory, where lanes of a warp wanted different words of one bank."""


@refusing
def run_in_emulator(program: Program, arguments: Mapping[str, Any]) -> GpuRun:
    """Run a program's CUDA kernels on the CPU, on NumPy arrays given as to `lf.run`.

    It needs Linux and g++, and suits arrays of up to about a million elements. A race, or any
    other breach of CUDA's rules, raises AssertionError.
    """
    launcher, device = accepted(build(program, "cuda")).unchecked, _Emulator()
    assert isinstance(launcher, Launcher)
    bind = Binder(program)
    given, sizes = bind(*prepared(bind, arguments))
    arrays = [device.copy_of(array) for array in given]
    launcher.run(device, arrays, sizes)
    pairs, traffic = zip(program.params, arrays, strict=True), device.traffic
    return GpuRun(
        {param.tensor.name: array for param, array in pairs if param.mode != "in"},
        device.launches,
        device.waits,
        traffic.bytes_moved,
        dict(traffic.uncoalesced),
        traffic.bank_conflicts,
    )


class _Emulator:
    id = None

    def __init__(self) -> None:
        self.traffic, self.launches, self.waits = Traffic(), 0, 0

    def copy_of(self, given: Any) -> Any:
        """A dense array starts where a device's allocator would put it."""
        if not (isinstance(given, np.ndarray) and given.flags.c_contiguous):
            return given
        array = aligned_zeros(given.shape, given.dtype)
        array[...] = given
        return array

    def argument(self, name: str, value: Any, dtype: DType) -> Any:
        return np.asarray(value, dtype.numpy)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return aligned_zeros(shape, dtype.numpy)

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def read(self, array: Any, place: tuple[int, ...]) -> Any:
        self.waits += 1
        return array[place].item()

    def call(self, call: Call, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        run_call(call, inputs, outputs)

    def load(self, source: str, macros: Sequence[str]) -> Callable[[str], Callable[..., None]]:
        return partial(partial, self._launch, Module(source, macros))

    def _launch(self, module: Module, name: str, grid: Any, block: Any, arguments: Any) -> None:
        self.launches += 1
        module.launch(name, grid, block, arguments, self.traffic)
