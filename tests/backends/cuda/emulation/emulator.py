"""CUDA source built by g++ and run on the CPU, with the checks that a device makes and more."""

import ctypes
import re
import subprocess
import tempfile
from functools import cache
from itertools import count
from math import prod
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
# From the technical specifications in CUDA's programming guide.
LARGEST_GRID, LARGEST_BLOCK = (2**31 - 1, 65535, 65535), (1024, 1024, 64)
MOST_THREADS, SHARED_BYTES, ARGUMENT_BYTES = 1024, 48 * 1024, 4096
KERNEL_FLAGS = [
    *(
        "-std=c++17",
        "-O0",
        "-ffp-contract=off",
        "-w",
        "-fno-exceptions",
        "-fsanitize=thread",
        "-nostdlib",
    ),
    # An integer operation that C++ leaves undefined stops the process.
    *(
        "-fsanitize=signed-integer-overflow,shift-exponent,bounds",
        "-fsanitize-undefined-trap-on-error",
    ),
]
_numbers = count()


class DeviceFault(AssertionError):
    """A kernel or its launch broke one of CUDA's rules."""


class Region(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("start", "bytes", "itemsize", "pages")]


@cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="loopfold-emulation-")


def _shared_library(arguments, source=None):
    path = Path(_folder().name) / f"{next(_numbers)}.so"
    command = ["g++", "-shared", "-fPIC", "-pipe", "-o", str(path), *arguments]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stderr}\n{source}"
    return path


@cache
def _runtime_path():
    return _shared_library(["-O1", "-fcf-protection=none", str(HERE / "runtime.cpp")])


@cache
def runtime():
    library = ctypes.CDLL(str(_runtime_path()))
    library.emulated_launch.restype = ctypes.c_char_p
    library.emulated_wide_accesses.restype = ctypes.c_long
    return library


class Emulated:
    """The kernels of one source."""

    def __init__(self, source, macros=()):
        runtime()
        found = re.findall(r"__launch_bounds__\((\d+)\) (\w+)\(", source)
        self._bounds = {name: int(threads) for threads, name in found}
        entries = "".join(f"\nEMULATED_ENTRY({name})" for name in self._bounds)
        flags = [
            *KERNEL_FLAGS,
            *(f"-D{macro}" for macro in macros),
            "-include",
            str(HERE / "device.h"),
        ]
        inputs = ["-x", "c++", "-", "-x", "none", str(_runtime_path()), "-lm"]
        self._library = ctypes.CDLL(str(_shared_library([*flags, *inputs], source + entries)))

    def _value(self, name, kind):
        function = getattr(self._library, name)
        function.restype = kind
        return function()

    def launch(self, name, grid, block, arguments):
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
        regions = [Region(start, stop - start, 1), *_regions(arguments)]
        values = [np.array(x.ctypes.data if isinstance(x, np.ndarray) else x) for x in arguments]
        failure = runtime().emulated_launch(
            getattr(self._library, f"{name}_entry"),
            (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values)),
            (ctypes.c_uint * 6)(*grid, *block),
            (Region * len(regions))(*regions),
            len(regions),
        )
        if failure:
            raise DeviceFault(f"{name}: {failure.decode()}")

    def _check_types(self, name, arguments):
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


def _regions(arguments):
    """The stretches of memory that some arrays span, with those that overlap joined."""
    arrays = [x for x in arguments if isinstance(x, np.ndarray) and x.size]
    regions = []
    for (low, high), size in sorted(
        (np.lib.array_utils.byte_bounds(x), x.itemsize) for x in arrays
    ):
        if regions and low < (last := regions[-1]).start + last.bytes:
            last.bytes, last.itemsize = max(last.bytes, high - last.start), min(last.itemsize, size)
        else:
            regions.append(Region(low, high - low, size))
    return regions
