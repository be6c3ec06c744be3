"""Tracing a function."""

import inspect
from collections.abc import Callable
from typing import Any

from loopfold.adt import Const, Param, Program, Tensor, Var
from loopfold.adt.refusal import refusing
from loopfold.translators.frontends.tracing.nests import Nests, needed
from loopfold.translators.frontends.tracing.recording import Recording, element_type
from loopfold.translators.frontends.tracing.tracer import Tracer, view_of


@refusing
def trace(function: Callable[..., Any], *args: Any) -> Program:
    """The program that a function of row-major arrays computes."""
    names = list(inspect.signature(function).parameters)
    rows = len(max(args, key=lambda a: a.size))
    for leading in (Var("N"), Const(rows)):
        recording = Recording()
        recording.symbols.values[leading] = rows
        shapes = [
            (leading if len(a) == rows else Const(len(a)), *map(Const, a.shape[1:])) for a in args
        ]
        views = [
            recording.empty(element_type(a.dtype), s) for a, s in zip(args, shapes, strict=True)
        ]
        result = function(*(Tracer(recording, view) for view in views))
        if not recording.symbols.pinned:
            break
    results = [view_of(r) for r in (result if type(result) is tuple else [result])]
    results = [v if v.index_map is None else recording.copy(v) for v in results]
    names += ["out"] if len(results) == 1 else [f"out{n}" for n in range(len(results))]
    params = []
    for name, view in zip(names, views + results, strict=True):
        view.buffer.tensor = tensor = Tensor(name, view.dtype, view.shape)
        view.buffer.axes = tuple(range(view.ndim))
        params.append(Param(tensor, "in" if view in views else "out"))
    operations = needed(recording.operations, [view.buffer for view in results])
    body: Any = list(Nests(recording, {"N", *names}).statements(operations))
    return Program(function.__name__, tuple(params), body, recording.symbols.assumptions())
