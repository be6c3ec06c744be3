"""Write docs/numpy-coverage.md from the tracer's tables."""

import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np

import loopfold as lf
from loopfold.adt import Call
from loopfold.tracing import known_functions, library_calls, tracer
from loopfold.tracing.rules import RULES
from loopfold.tracing.trial_runs import CALLED

PAGE = Path(__file__).parents[1] / "docs" / "numpy-coverage.md"
VERSION = "NumPy " + ".".join(np.__version__.split(".")[:2])
INTRODUCTION = f"""\
# NumPy coverage

How [`jit`](jit.md) treats each name in {VERSION}.
`scripts/write_numpy_coverage.py` writes this page.

| Treatment | Meaning |
|---|---|
| fused | It becomes part of a kernel, or only makes a view. |
| fused or called | Its usual forms are fused. Other options and types make it a call. |
| called | NumPy or CuPy runs it between kernels. |
| on literals | It is evaluated while tracing. With an array argument it is not traced. |
| not traced | Given an array, it makes the whole function run as plain NumPy. |
"""
TREATMENTS = ("fused", "fused or called", "called", "on literals", "not traced")


def of_ufunc(ufunc):
    if ufunc.signature:
        return "called"
    for types in ("dd", "ll", "dl"):
        arguments = [np.ones(2, code) for code in types[: ufunc.nin]]
        program = lf.trace(lambda *arrays: ufunc(*arrays), *arguments).value_or(None)
        if program is not None:
            called = any(isinstance(statement, Call) for statement in program.body)
            return "called" if called else "fused or called"
    return "not traced"


def of_function(function):
    rule = RULES.get(function)
    if rule is not None and getattr(rule, "func", rule).__module__ != library_calls.__name__:
        return "fused or called" if function in CALLED else "fused"
    if function in CALLED:
        return "called"
    known = known_functions.is_known(function)
    return "on literals" if known and type(function) is not type(np.sum) else "not traced"


def functions():
    for prefix, module in (("", np), ("linalg.", np.linalg), ("fft.", np.fft)):
        for name in sorted(module.__all__):
            value = getattr(module, name)
            if not callable(value) or isinstance(value, type | np.ufunc):
                continue
            treatment = of_function(value)
            if treatment != "not traced" or type(value) is type(np.sum):
                yield prefix + name, treatment


def attributes():
    for name in dir(np.ndarray):
        if name.startswith("_"):
            continue
        function = getattr(np, name, None)
        if name not in (*tracer.METHODS.split(), *tracer.PROPERTIES, *dir(tracer.Tracer)):
            yield name, "not traced"
        elif callable(function) and function in CALLED:
            yield name, of_function(function)
        else:
            yield name, "fused"


def section(title, pairs):
    groups = defaultdict(list)
    for name, treatment in pairs:
        groups[treatment].append(f"`{name}`")
    lines = [f"## {title}", ""]
    for treatment in filter(groups.get, TREATMENTS):
        names = f"**{treatment.capitalize()}:** {', '.join(groups[treatment])}"
        lines += [textwrap.fill(names, 100), ""]
    return "\n".join(lines)


def page():
    ufuncs = sorted({x for x in vars(np).values() if type(x) is np.ufunc}, key=lambda u: u.__name__)
    return "\n".join(
        [
            INTRODUCTION,
            section("Ufuncs", ((ufunc.__name__, of_ufunc(ufunc)) for ufunc in ufuncs)),
            section("Functions", functions()),
            section("Methods and attributes of arrays", attributes()),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(page())
