"""What the launcher asks of a device, and CuPy's answers."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from loopfold.adt import Call, DType
from loopfold.backends.calls import run_call
from loopfold.backends.cuda import nvrtc
from loopfold.backends.devices import WrongDevice, to_device


class Device(Protocol):
    """A GPU, or the emulator."""

    id: Any

    def argument(self, name: str, value: Any, dtype: DType) -> Any:
        """An array on the device, or else a NumPy scalar."""

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        """A new array."""

    def address(self, array: Any) -> int:
        """Where an array starts."""

    def read(self, array: Any, place: tuple[int, ...]) -> Any:
        """An element, once all earlier work is done."""

    def call(self, call: Call, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Make a library call."""

    def load(self, source: str, macros: Sequence[str]) -> Callable[[str], Callable[..., None]]:
        """What gives each kernel by name, as a function of a grid, a block and its arguments."""


class CupyDevice:
    """CuPy's current device, on its current stream."""

    def __init__(self) -> None:
        self._cupy = import_module("cupy")
        self._device = self._cupy.cuda.Device()
        self.id = self._device.id

    def argument(self, name: str, value: Any, dtype: DType) -> Any:
        if not isinstance(value, self._cupy.ndarray):
            number = np.asarray(value, dtype.numpy)
            return to_device(number) if dtype.kind == "c" else number[()]
        if value.size and value.device.id != self.id:
            raise WrongDevice(
                f"{name} is on device {value.device.id}, but the current device is {self.id}"
            )
        return value

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return self._cupy.empty(shape, dtype.numpy)

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def read(self, array: Any, place: tuple[int, ...]) -> Any:
        return array[place].item()

    def call(self, call: Call, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        run_call(call, [*map(to_device, inputs)], outputs, self._cupy)

    def load(self, source: str, macros: Sequence[str]) -> Callable[[str], Callable[..., None]]:
        module, architecture = self._cupy.cuda.Module(), f"sm_{self._device.compute_capability}"
        module.load(nvrtc.compile_source(source, architecture, macros).cubin)
        return lambda name: module.get_function(name)
