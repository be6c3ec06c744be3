"""A stand-in for CuPy, whose arrays are in host memory and whose kernels run in the emulator.

It is as strict as CuPy where that matters: its arrays are not NumPy's and do not mix with them,
they have only CuPy's flags, and new memory holds rubbish. It counts launches and waits.
It has only the functions and parameters in cupy_api.txt, and it repeats what CuPy's source does to
a lone -0.0 and to f32 subnormals. `make stand-in` holds its names to the real package's.
"""

import inspect
import json
from collections import Counter
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

from loopfold.adt import scalar_functions
from loopfold.backends.cuda.nvrtc import Compiled
from loopfold.testing.emulator import modules

events = Counter()
"""How many launches, copies to the host and copies to the device there have been."""
current = SimpleNamespace(device=0, available=True, traffic=None)
API = Path(__file__).with_name("cupy_api.txt")
METHODS = "all any astype conj copy max mean min ravel reshape sum swapaxes transpose view"
_FLUSHING = ("all", "any", "astype", "max", "min", "prod", "sum")
_OF_NUMPY = {x for x in vars(np).values() if type(x) is np.ufunc}
_ON_BITS = (np.copysign, np.signbit)
_OF_UFUNCS = "*args, out=..., dtype=..., casting=..."
_IN_PTX = {
    "cvt.f64.f32": lambda x: x.astype(np.float64),
    "cvt.rn.f32.f64": lambda x: x.astype(np.float32),
    "fma.rn.f32": scalar_functions.fma,
}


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


def _flushed(value):
    if getattr(value, "dtype", None) != np.float32:
        return value
    is_subnormal = abs(value) < np.finfo(np.float32).tiny
    return np.where(is_subnormal, value * 0, value) if is_subnormal.any() else value


def _filled(value):
    """`fill` clears the memory if it is given a number that equals 0."""
    return value if isinstance(value, ndarray) or value != 0 else 0


@cache
def signature_of(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


class _OnDevice:
    """One of NumPy's functions over the stand-in's arrays."""

    def __init__(self, function, parameters="*args, **kwargs", flushes=False):
        self._function, self._parameters, self._flushes = function, parameters, flushes

    def __call__(self, *args, **kwargs):
        signature_of(self._parameters).bind(*args, **kwargs)
        args, keywords = _unwrapped(args), {name: _unwrapped(x) for name, x in kwargs.items()}
        with np.errstate(all="ignore"):
            result = self._function(*map(_flushed, args) if self._flushes else args, **keywords)
            if self._flushes and (flushed := _flushed(result)) is not result:
                result = np.asarray(result)
                result[...] = flushed
        out = kwargs.get("out")
        return out if isinstance(out, ndarray) else _wrapped(result)


class ufunc(_OnDevice):
    def __init__(self, function):
        super().__init__(function, _OF_UFUNCS, function not in _ON_BITS)

    def _method(self, name, *among):
        if self._function not in among:
            raise NotImplementedError(f"`cupy_{self._function.__name__}.{name}` is not supported")
        return _OnDevice(getattr(self._function, name), flushes=True)

    def reduce(self, array, axis=0, dtype=None, out=None, keepdims=False):
        return self._method("reduce", np.add, np.multiply)(array, axis, dtype, out, keepdims)

    def accumulate(self, array, axis=0, dtype=None, out=None):
        return self._method("accumulate", np.add, np.multiply)(array, axis, dtype, out)

    def reduceat(self, array, indices, axis=0, dtype=None, out=None):
        return self._method("reduceat", np.add)(array, indices, axis, dtype, out)

    def at(self, a, indices, b=None):
        bitwise = np.bitwise_and, np.bitwise_or, np.bitwise_xor
        self._method("at", np.add, np.subtract, np.maximum, np.minimum, *bitwise)
        self._function.at(*_unwrapped((a, indices, b)))

    def outer(self, A, B, **kwargs):
        return self._method("outer", self._function)(A, B, **kwargs)


def _namesake(function):
    """What CuPy runs for one of NumPy's functions, or None."""
    module = getattr(function, "__module__", "numpy").split(".")[1:]
    try:
        return attrgetter(".".join([*module, function.__name__]))(cupy)
    except AttributeError:
        return None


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
        if name not in METHODS.split():
            raise AttributeError(name)
        method = getattr(np.ndarray, name)
        return partial(_OnDevice(method, flushes=name in _FLUSHING), self)

    @property
    def T(self):
        return self.transpose()

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        # NumPy hands over its own scalars as arrays of rank 0.
        args = [x[()] if type(x) is np.ndarray and not x.ndim else x for x in args]
        if "out" in kwargs:
            (kwargs["out"],) = kwargs["out"]
        # A ufunc of SciPy's goes to cupyx.
        own = _namesake(ufunc) if ufunc in _OF_NUMPY else _OnDevice(ufunc)
        return getattr(own, method)(*args, **kwargs) if own else NotImplemented

    def __array_function__(self, function, types, args, kwargs):
        own = _namesake(function)
        return own(*args, **kwargs) if own else NotImplemented

    def __getitem__(self, key):
        key = _unwrapped(key if isinstance(key, tuple) else (key,))
        return ndarray(self.memory[key if any(k is ... for k in key) else (*key, ...)])

    def __setitem__(self, key, value):
        if type(value) is np.ndarray and not value.ndim:
            value = value[()]
        self.memory[_unwrapped(key)] = _unwrapped(_filled(value))

    def __len__(self):
        return len(self.memory)

    def get(self):
        events["to host"] += 1
        return self.memory.copy()

    def item(self):
        return self.get().item()

    def __bool__(self):
        return bool(self.item())

    def __int__(self):
        return int(self.item())

    def __float__(self):
        return float(self.item())


def zeros(shape, dtype=float):
    return ndarray(modules.aligned_zeros(np.broadcast_shapes(shape), dtype))


def empty(shape, dtype=float):
    array = zeros(shape, dtype)
    array[...] = np.nan if array.dtype.kind == "f" else 0x5A
    return array


def asarray(a, dtype=None, *, blocking=False):
    if isinstance(a, ndarray):
        return a if dtype is None or a.dtype == dtype else a.astype(dtype)
    events["to device"] += 1
    a = np.asarray(a, dtype)
    columns = a.flags.f_contiguous and not a.flags.c_contiguous
    array = empty(a.shape[::-1], a.dtype).T if columns else empty(a.shape, a.dtype)
    array.memory[...] = a if a.ndim else _filled(a)
    return array


def array(obj, dtype=None):
    return asarray(obj, dtype).copy("K")


def as_strided(x, shape=None, strides=None):
    return ndarray(np.lib.stride_tricks.as_strided(x.memory, shape, strides))


def take(a, indices, axis=None):
    """CuPy's never raises for an index that is out of range."""
    return _OnDevice(np.take)(a, indices, axis, mode="wrap")


def elementwise_kernel(in_params, out_params, operation, name):
    if operation.startswith('asm("'):
        return _OnDevice(_IN_PTX[operation.removeprefix('asm("').split()[0]])
    function = getattr(scalar_functions, operation.removeprefix("y = ").partition("(")[0])
    return _OnDevice(function, flushes=True)


class Event:
    def record(self):
        self.launches = events["launches"]

    def synchronize(self):
        events["waits"] += 1


def get_elapsed_time(start_event, end_event):
    return 1.0 + end_event.launches - start_event.launches


class Device:
    compute_capability = "90"

    def __init__(self):
        self.id = current.device


def compile_source(source, architecture, macros=()):
    """In place of NVRTC's: the "cubin" is what g++ will need."""
    return Compiled(json.dumps([source, list(macros)]).encode(), "", "")


@cache
def _emulated(cubin):
    return modules.Module(*json.loads(cubin))


class Module:
    def load(self, cubin):
        assert type(cubin) is bytes
        self._kernels = _emulated(cubin)

    def get_function(self, name):
        def launch(grid, block, args):
            assert type(grid) is tuple and type(block) is tuple
            events["launches"] += 1
            self._kernels.launch(name, grid, block, _unwrapped(args), current.traffic)

        return launch


def _functions_of(module):
    """Those of NumPy's functions that CuPy has too. A line without parameters is a ufunc."""
    found = {}
    for line in API.read_text().splitlines():
        path, _, parameters = f"numpy.{line}".removesuffix(")").partition("(")
        owner, _, name = path.rpartition(".")
        if owner == module.__name__ and (function := vars(module).get(name)):
            plain = _OnDevice(function, parameters, name in _FLUSHING)
            found[name] = plain if "(" in line else ufunc(function)
    return found


def _module(namesake):
    module = ModuleType(namesake.__name__.replace("numpy", "cupy"))
    vars(module).update(_functions_of(namesake))
    return module


cupy = _module(np)
vars(cupy).update(
    ndarray=ndarray,
    empty=empty,
    zeros=zeros,
    array=array,
    asarray=asarray,
    take=take,
    float32=np.float32,
    ElementwiseKernel=elementwise_kernel,
    fft=_module(np.fft),
    linalg=_module(np.linalg),
    lib=SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=as_strided)),
    cuda=SimpleNamespace(
        Event=Event,
        get_elapsed_time=get_elapsed_time,
        Device=Device,
        Module=Module,
        is_available=lambda: current.available,
    ),
)
