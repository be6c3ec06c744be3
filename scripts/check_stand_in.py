"""Hold the tests' stand-in for CuPy to the real package, which imports without a device.

`make stand-in` runs this, and with OPTIONS=--write it renews the list of CuPy's functions instead.
"""

import difflib
import inspect
import re
import sys
from operator import attrgetter
from types import FunctionType, ModuleType, SimpleNamespace

import cupy
import numpy as np

from tests.backends.cuda.emulation import stand_in

FUNCTIONS = (np.ufunc, type(np.sum), type(np.ones), type(np.arange))
NOT_STOOD_IN = ("fuse", "cuda.runtime.getDeviceProperties")
"""What only the benchmark calls."""


def parameters(function):
    """A signature without types or defaults. Cython leaves it at the start of the docstring."""
    try:
        found = inspect.signature(function)
    except ValueError:
        text = re.match(r"[\w.]+\((.*)\)", function.__doc__)[1]
        found = stand_in.signature_of(re.sub(r"\w+ (?=\w)", "", text))
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else 0)
        for each in found.parameters.values()
        if each.name != "self"
    ]
    return inspect.Signature(bare)


def shared_functions():
    """A line for each function that both NumPy and CuPy have."""
    modules = ("", np, cupy), ("fft.", np.fft, cupy.fft), ("linalg.", np.linalg, cupy.linalg)
    for prefix, ours, theirs in modules:
        for name, function in sorted(vars(theirs).items()):
            if name[0] == "_" or not isinstance(vars(ours).get(name), FUNCTIONS):
                continue
            if type(function) is not cupy.ufunc:
                yield f"{prefix}{name}{str(parameters(function)).replace('=0', '=...')}"
            elif type(vars(ours)[name]) is np.ufunc:
                yield f"{prefix}{name}"
            else:
                yield f"{prefix}{name}(*args, out=...)"


def takes_as_much(real, ours):
    """Whether every call that the stand-in takes means the same to CuPy."""
    theirs, own = parameters(real), parameters(ours).parameters.values()
    by_place = [p.name for p in own if p.kind is p.POSITIONAL_OR_KEYWORD]
    required = [p.name for p in own if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    try:
        theirs.bind(**dict.fromkeys(required))
        theirs.bind(**{p.name: None for p in own})
    except TypeError:
        return False
    return list(theirs.parameters)[: len(by_place)] == by_place


def faults(path, ours):
    """Where a handwritten part of the stand-in has what CuPy lacks."""
    try:
        real = attrgetter(path)(SimpleNamespace(cupy=cupy))
    except AttributeError:
        yield f"there is no {path}"
        return
    if isinstance(ours, FunctionType) and not takes_as_much(real, ours):
        yield f"{path} takes {parameters(real)}, but the stand-in takes {parameters(ours)}"
    is_ours = isinstance(ours, type) and ours.__module__ != "numpy"
    if is_ours or isinstance(ours, ModuleType | SimpleNamespace):
        for name, part in vars(ours).items():
            if name[0] != "_":
                yield from faults(f"{path}.{name}", part)


def main():
    lines = list(shared_functions())
    if "--write" in sys.argv:
        stand_in.API.write_text("".join(f"{line}\n" for line in lines))
        return
    listed = stand_in.API.read_text().splitlines()
    found = [*difflib.unified_diff(listed, lines, stand_in.API.name, "CuPy", lineterm="", n=0)]
    found += [*faults("cupy", stand_in.cupy), *faults("cupy.ufunc", stand_in.ufunc)]
    array = stand_in.zeros(1)
    attributes = {*vars(array), *stand_in.METHODS.split()} - {"memory"}
    names = [*NOT_STOOD_IN, *(f"ndarray.{name}" for name in attributes)]
    parts = {"cuda.MemoryPointer": array.data, "cuda.Device": array.device}
    for owner, part in (*parts.items(), ("_core.flags.Flags", array.flags)):
        names += [f"{owner}.{name}" for name in vars(part)]
    found += [fault for name in sorted(names) for fault in faults(f"cupy.{name}", None)]
    if found:
        sys.exit("\n".join(found))
    print(f"The stand-in agrees with CuPy {cupy.__version__}.")


if __name__ == "__main__":
    main()
