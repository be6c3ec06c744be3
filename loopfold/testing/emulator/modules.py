"""CUDA source built by g++ and run on the CPU, with the checks that a device makes and more."""

import ctypes
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from itertools import count
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from loopfold.adt import Refused
from loopfold.testing.emulator.traffic import ACCESS, Traffic

HERE = Path(__file__).parent
# From the technical specifications in CUDA's programming guide.
LARGEST_GRID, LARGEST_BLOCK = (2**31 - 1, 65535, 65535), (1024, 1024, 64)
MOST_THREADS, SHARED_BYTES, ARGUMENT_BYTES = 1024, 48 * 1024, 4096
ALLOCATION_ALIGNMENT = 512
KERNEL_FLAGS = (
    "-std=c++17 -O0 -ffp-contract=off -w -fno-exceptions -fsanitize=thread -nostdlib "
    # An integer operation that C++ leaves undefined stops the process.
    "-fsanitize=signed-integer-overflow,shift-exponent,bounds -fsanitize-undefined-trap-on-error"
)
_numbers = count()


class DeviceFault(AssertionError):
    """A kernel or its launch broke one of CUDA's rules."""


class Region(ctypes.Structure):
    """As in runtime.cpp."""

    _fields_ = [(name, ctypes.c_int64) for name in ("start", "bytes", "itemsize", "pages")]


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    """An array that starts where one from CuPy's allocator would."""
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + ALLOCATION_ALIGNMENT, np.uint8)
    first = -memory.ctypes.data % ALLOCATION_ALIGNMENT
    return memory[first : first + size].view(dtype).reshape(shape)


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="loopfold-emulation-")


def _shared_library(arguments: Sequence[str], source: str | None = None) -> str:
    if sys.platform != "linux" or shutil.which("g++") is None:
        raise Refused("the emulator needs Linux and g++")
    path = f"{_folder().name}/{next(_numbers)}.so"
    command = ["g++", "-shared", "-fPIC", "-pipe", "-o", path, *arguments]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stderr}\n{source}"
    return path


@cache
def _runtime_path() -> str:
    flags = ["-std=c++17", "-O1", "-fcf-protection=none"]
    return _shared_library([*flags, str(HERE / "runtime.cpp")])


@cache
def _runtime() -> ctypes.PyDLL:
    library = ctypes.PyDLL(_runtime_path())  # It keeps the GIL, since its state is global.
    library.emulated_launch.restype = ctypes.c_char_p
    library.emulated_log_length.restype = ctypes.c_long
    return library


class Module:
    """The kernels of one source."""

    def __init__(self, source: str, macros: Sequence[str] = ()) -> None:
        found = re.findall(r"__launch_bounds__\((\d+)\) (\w+)\(([^)]*)", source)
        self._bounds = {name: int(threads) for threads, name, _ in found}
        self._parameters = {name: re.findall(r"(\w+),", f"{listed},") for _, name, listed in found}
        entries = "".join(f"\nEMULATED_ENTRY({name})" for name in self._bounds)
        defined = (f"-D{macro}" for macro in macros)
        flags = [*KERNEL_FLAGS.split(), *defined, "-include", f"{HERE}/device.h"]
        inputs = ["-x", "c++", "-", "-x", "none", _runtime_path(), "-lm"]
        self._library = ctypes.CDLL(_shared_library([*flags, *inputs], source + entries))

    def _value(self, name: str, kind: Any) -> Any:
        function = getattr(self._library, name)
        function.restype = kind
        return function()

    def launch(
        self,
        name: str,
        grid: Sequence[int],
        block: Sequence[int],
        arguments: Sequence[Any],
        traffic: Traffic | None = None,
    ) -> None:
        """Run a kernel on NumPy arrays, which stand for device memory, and NumPy scalars."""
        limits = zip((*grid, *block), (*LARGEST_GRID, *LARGEST_BLOCK), strict=True)
        if not all(type(size) is int and 1 <= size <= limit for size, limit in limits):
            raise DeviceFault(f"the grid {grid} or the block {block} is outside CUDA's limits")
        if prod(block) > min(MOST_THREADS, self._bounds[name]):
            raise DeviceFault(f"a block of {block} has too many threads")
        self._check_types(name, arguments)
        start, stop = (
            self._value(f"emulated_shared_{end}", ctypes.c_void_p) for end in ("start", "stop")
        )
        named = {"": Region(start, stop - start, 1), **_regions(self._parameters[name], arguments)}
        regions = named.values()
        values = [np.array(x.ctypes.data if isinstance(x, np.ndarray) else x) for x in arguments]
        failure = _runtime().emulated_launch(
            getattr(self._library, f"{name}_entry"),
            (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values)),
            (ctypes.c_uint * 6)(*grid, *block),
            (Region * len(regions))(*regions),
            len(regions),
            traffic is not None,
        )
        if failure:
            raise DeviceFault(f"{name}: {failure.decode()}")
        if traffic is not None:
            log = np.empty(_runtime().emulated_log_length(), ACCESS)
            _runtime().emulated_copy_log(ctypes.c_void_p(log.ctypes.data))
            traffic.add(log, [*named])

    def _check_types(self, name: str, arguments: Sequence[Any]) -> None:
        codes, elements = self._value(f"{name}_types", ctypes.c_char_p).decode().split("/")
        if len(codes) != len(arguments) or 8 * len(codes) > ARGUMENT_BYTES:
            raise DeviceFault(f"{name} takes {len(codes)} arguments, not {len(arguments)}")
        for place, (code, element, given) in enumerate(
            zip(codes, elements, arguments, strict=True)
        ):
            if code != "P":
                fits = isinstance(given, np.generic) and given.dtype == np.dtype(code)
            elif isinstance(given, np.ndarray):
                fits = given.dtype == np.dtype(element)
            else:
                fits = type(given) is np.uint64 and given == 0
            if not fits:
                raise DeviceFault(f"argument {place} of {name} has the wrong type")


def _regions(names: Sequence[str], arguments: Sequence[Any]) -> dict[str, Region]:
    """The stretches of memory that the arrays span. Those that overlap go by the first's name."""
    named = zip(names, arguments, strict=True)
    arrays = [(name, x) for name, x in named if isinstance(x, np.ndarray) and x.size]
    regions, last = {}, Region()
    for (low, high), size, name in sorted(
        (np.lib.array_utils.byte_bounds(x), x.itemsize, name) for name, x in arrays
    ):
        if low < last.start + last.bytes:
            last.bytes, last.itemsize = max(last.bytes, high - last.start), min(last.itemsize, size)
        else:
            last = regions[name] = Region(low, high - low, size)
    return regions
