"""Runs the source of a function `f` under `jit` and in plain Python, and compares all they do."""

import inspect
import linecache
import math
import re
import sys
import warnings
from dataclasses import dataclass
from itertools import combinations

import numpy as np

import loopfold as lf
from loopfold.adt import Refused


@dataclass(frozen=True)
class Verdict:
    fault: str = ""
    fall_back: str = ""
    raised: int = 0
    in_python: str = ""
    """Why some of the function ran in Python, in a call with no error and no warning."""

    @property
    def cause(self):
        """Why it did not run compiled, without what is particular to one function."""
        reason = re.sub(r"^.*?line \d+: ", "", self.fall_back or self.in_python)
        return re.sub(r"\d+|`[^`]*`|'[^']*'", "_", reason)


def defined(source):
    name, namespace = f"<drawn {hash(source):x}>", {"__name__": "drawn", "np": np, "math": math}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace["f"]


def arguments_for(function, call):
    made = call.arguments()
    return {name: made[name] for name in inspect.signature(function).parameters}


def _leaves(path, value):
    if type(value) not in (tuple, list):
        return {path: value}
    leaves = {f"the form of {path}": f"{type(value).__name__} of {len(value)}"}
    for position, item in enumerate(value):
        leaves |= _leaves(f"{path}[{position}]", item)
    return leaves


def observed(function, arguments):
    """All that a caller can see of a call, by name."""
    try:
        seen = {"the error": None} | _leaves("the result", function(*arguments.values()))
    except Exception as error:
        seen = {"the error": error}
    seen |= {f"argument {name}": value for name, value in arguments.items()}
    arrays = [(name, value) for name, value in seen.items() if isinstance(value, np.ndarray)]
    for (first, a), (second, b) in combinations(arrays, 2):
        sharing = "the same" if a is b else "views" if np.shares_memory(a, b) else "apart"
        seen[f"the memory of {first} and {second}"] = sharing
    return seen


def _bits(copy):
    if copy.dtype.kind == "f":
        copy[np.isnan(copy)] = np.nan  # The sign and payload of a NaN are unspecified.
    return copy.dtype, copy.shape, copy.tolist() if copy.dtype == object else copy.tobytes()


def _is_same(wanted, got):
    if type(wanted) is not type(got):
        return False
    if not isinstance(wanted, float | np.generic | np.ndarray):
        return isinstance(wanted, Exception) or wanted == got
    return _bits(np.array(wanted)) == _bits(np.array(got))


def _difference(wanted, got):
    for name, value in wanted.items():
        if not _is_same(value, got[name]):
            with np.printoptions(floatmode="unique", threshold=60):
                return f"{name} differs\n  Python: {value!r}\n  jit:    {got[name]!r}"
    return ""


def _why_in_python(function, jitted, call):
    arguments, files = arguments_for(function, call), set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        jitted(*arguments.values())
    finally:
        sys.setprofile(None)
    if function.__code__.co_filename not in files:
        return ""
    try:
        lf.jit(function, strict=True)(*arguments_for(function, call).values())
    except Refused as refused:
        return str(refused)
    return "the call is left to Python, as when an integer outgrows the kernel"


def judge(source, calls):
    """Make the calls in order, up to the first on which `jit` and Python differ."""
    function, fault, raised, in_python = defined(source), "", 0, ""
    jitted = lf.jit(function)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", lf.FallbackWarning)
        for call in calls:
            wanted, got = (observed(f, arguments_for(function, call)) for f in (function, jitted))
            raised += wanted["the error"] is not None
            if difference := _difference(wanted, got):
                fault = f"{difference}\n  on {call}"
                break
            if wanted["the error"] is None and not (caught or in_python):
                in_python = _why_in_python(function, jitted, call)
    fall_back = str(caught[0].message).partition("plain NumPy: ")[2] if caught else ""
    return Verdict(fault, fall_back, raised, in_python)
