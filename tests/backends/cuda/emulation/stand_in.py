"""A stand-in for CuPy, whose arrays are in host memory and whose kernels run in the emulator.

It is as strict as CuPy where that matters: its arrays are not NumPy's and do not mix with them,
they have only CuPy's flags, and new memory holds rubbish. It counts launches and waits.
"""

import json
from collections import Counter
from functools import cache
from math import prod
from types import ModuleType, SimpleNamespace

import numpy as np

from loopfold.adt import scalar_functions
from loopfold.backends.cuda.nvrtc import Compiled
from tests.backends.cuda.emulation.emulator import Emulated

ALLOCATION_ALIGNMENT = 512
events = Counter()
"""How many launches, copies to the host and copies to the device there have been."""
current = SimpleNamespace(device=0, available=True)


def _unwrapped(value):
    if type(value) is np.ndarray:
        raise TypeError(f"Unsupported type {np.ndarray}")
    if type(value) in (tuple, list):
        return type(value)(map(_unwrapped, value))
    return value.memory if isinstance(value, ndarray) else value


def _wrapped(value):
    if isinstance(value, tuple | list):
        return tuple(map(_wrapped, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


class _OnDevice:
    """One of NumPy's functions over the stand-in's arrays."""

    def __init__(self, function):
        self._function = function

    def __call__(self, *args, **kwargs):
        keywords = {name: _unwrapped(value) for name, value in kwargs.items()}
        with np.errstate(all="ignore"):
            return _wrapped(self._function(*_unwrapped(args), **keywords))


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __module__ = "cupy"

    def __init__(self, memory):
        self.memory, self.device = memory, SimpleNamespace(id=current.device)
        self.data = SimpleNamespace(ptr=memory.ctypes.data if memory.size else 0)
        self.flags = SimpleNamespace(
            c_contiguous=memory.flags.c_contiguous, f_contiguous=memory.flags.f_contiguous
        )
        for name in ("shape", "strides", "dtype", "ndim", "size", "itemsize", "nbytes"):
            setattr(self, name, getattr(memory, name))

    def __getattr__(self, name):
        methods = "all any astype conj copy max mean min ravel reshape sum swapaxes transpose view"
        if name not in methods.split():
            raise AttributeError(name)
        return _OnDevice(getattr(self.memory, name))

    @property
    def T(self):
        return self.transpose()

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        # NumPy hands over its own scalars as arrays of rank 0.
        args = [x[()] if type(x) is np.ndarray and not x.ndim else x for x in args]
        return _OnDevice(getattr(ufunc, method))(*args, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        return _OnDevice(function)(*args, **kwargs)

    def __getitem__(self, key):
        key = _unwrapped(key if isinstance(key, tuple) else (key,))
        return ndarray(self.memory[key if any(k is ... for k in key) else (*key, ...)])

    def __setitem__(self, key, value):
        self.memory[_unwrapped(key)] = _unwrapped(value)

    def __len__(self):
        return len(self.memory)

    def get(self):
        events["to host"] += 1
        return self.memory.copy(order="A")

    def item(self):
        return self.get().item()

    def __bool__(self):
        return bool(self.item())

    def __int__(self):
        return int(self.item())

    def __float__(self):
        return float(self.item())


def zeros(shape, dtype=float):
    dtype, shape = np.dtype(dtype), np.broadcast_shapes(shape)
    size = prod(shape) * dtype.itemsize
    memory = np.zeros(size + ALLOCATION_ALIGNMENT, np.uint8)
    first = -memory.ctypes.data % ALLOCATION_ALIGNMENT
    return ndarray(memory[first : first + size].view(dtype).reshape(shape))


def empty(shape, dtype=float):
    array = zeros(shape, dtype)
    array[...] = np.nan if array.dtype.kind == "f" else 0x5A
    return array


def asarray(value, dtype=None, *, blocking=False):
    if isinstance(value, ndarray):
        return value if dtype is None or value.dtype == dtype else value.astype(dtype)
    events["to device"] += 1
    value = np.asarray(value, dtype)
    columns = value.flags.f_contiguous and not value.flags.c_contiguous
    array = empty(value.shape[::-1], value.dtype).T if columns else empty(value.shape, value.dtype)
    array.memory[...] = value
    return array


def as_strided(x, shape=None, strides=None):
    return ndarray(np.lib.stride_tricks.as_strided(x.memory, shape, strides))


def take(a, indices, axis=None):
    """CuPy's never raises for an index that is out of range."""
    return _OnDevice(np.take)(a, indices, axis, mode="wrap")


def elementwise_kernel(inputs, outputs, operation, name):
    return _OnDevice(getattr(scalar_functions, operation.removeprefix("y = ").partition("(")[0]))


class Event:
    def record(self):
        self.launches = events["launches"]

    def synchronize(self):
        events["waits"] += 1


class Device:
    compute_capability = "90"

    def __init__(self):
        self.id = current.device


def compile_source(source, architecture, macros=()):
    """In place of NVRTC's: the "cubin" is what g++ will need."""
    return Compiled(json.dumps([source, list(macros)]).encode(), "")


@cache
def _emulated(cubin):
    return Emulated(*json.loads(cubin))


class Module:
    def load(self, cubin):
        assert type(cubin) is bytes
        self._kernels = _emulated(cubin)

    def get_function(self, name):
        def launch(grid, block, args):
            assert type(grid) is tuple and type(block) is tuple
            events["launches"] += 1
            self._kernels.launch(name, grid, block, _unwrapped(args))

        return launch


def _functions_of(module):
    plain = (np.ufunc, type(np.sum), type(np.ones), type(np.arange))
    return {
        name: _OnDevice(f)
        for name, f in vars(module).items()
        if isinstance(f, plain) and name[0] != "_"
    }


cupy = ModuleType("cupy")
vars(cupy).update(
    _functions_of(np),
    ndarray=ndarray,
    empty=empty,
    zeros=zeros,
    asarray=asarray,
    take=take,
    float32=np.float32,
    ElementwiseKernel=elementwise_kernel,
    fft=SimpleNamespace(**_functions_of(np.fft)),
    linalg=SimpleNamespace(**_functions_of(np.linalg)),
    lib=SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=as_strided)),
    cuda=SimpleNamespace(
        Event=Event,
        get_elapsed_time=lambda start, stop: 1.0 + stop.launches - start.launches,
        Device=Device,
        Module=Module,
        is_available=lambda: current.available,
    ),
)
