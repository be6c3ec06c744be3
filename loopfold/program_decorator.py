"""`@lf.program`: the text form, read from a function's own source."""

import ast
import contextlib
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from loopfold import text as form
from loopfold.adt import Program, Refused
from loopfold.backends import Kernel
from loopfold.translators.text.function import read_function
from loopfold.translators.text.source import Mistake, function_in

_MEANINGS = {name: getattr(form, name) for name in form.__all__ if name != "nan"}
_MEANINGS |= {"range": range, "abs": abs, "min": min, "max": max}


def program(function: Callable[..., None]) -> Program:
    """Read a function, in a file or a notebook cell, as a Program. The function is never called.

    An outer name that holds a Python bool, int or float is a constant, with the value that it has
    now. One that holds a Program or a Kernel can be called, and is inlined. A mistake raises
    Refused, with its line in the file.
    """
    if not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        raise Refused("@lf.program goes directly on a `def`")
    try:
        lines, first_line = inspect.getsourcelines(function)
    except OSError:
        reason = f"Python kept no source for {function.__name__}: give its text to lf.parse"
        raise Refused(reason) from None
    outer = _outer_names(function)
    constants = {
        name: value for name, value in outer.items() if type(value) in (bool, int, float, complex)
    }
    try:
        with function_in("".join(lines)) as definition:
            programs = _programs_called(definition, outer)
            _check_meanings(definition, {n: x for n, x in outer.items() if n not in programs})
            return read_function(definition, constants, programs)
    except Refused as refused:
        line = first_line + (refused.refusal.line or 1) - 1
        raise Refused(replace(refused.refusal, step="program", line=line)) from None


def _outer_names(function: Any) -> dict[str, Any]:
    """What the names around the `def` hold."""
    names = dict(function.__globals__)
    # An annotation is evaluated in the frame that runs the `def`, and leaves no closure cell.
    caller = sys._getframe(2)
    if function.__code__ in caller.f_code.co_consts:
        names |= caller.f_locals
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # Not assigned yet.
            names[name] = cell.cell_contents
    return names


def _nodes_and_own_names(definition: ast.FunctionDef) -> tuple[list[ast.AST], set[str]]:
    nodes = [node for part in (definition.args, *definition.body) for node in ast.walk(part)]
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store}
    return nodes, own


def _programs_called(definition: ast.FunctionDef, outer: Mapping[str, Any]) -> dict[str, Program]:
    """The programs that it calls, by a name or by a dotted one such as `blas.gemm`."""
    nodes, own = _nodes_and_own_names(definition)
    statements = {node.value for node in nodes if isinstance(node, ast.Expr)}

    def meaning(node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name not in own:
                return outer.get(name)
            case ast.Attribute(owner, name):
                return inspect.getattr_static(meaning(owner), name, None)

    programs = {}
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        if isinstance(found := meaning(call.func), Program | Kernel):
            name = ast.unparse(call.func)
            if call not in statements:
                raise Mistake(call, f"{name} returns nothing: call it on a line of its own")
            programs[name] = found.program if isinstance(found, Kernel) else found
    return programs


def _check_meanings(definition: ast.FunctionDef, outer: Mapping[str, Any]) -> None:
    """Refuse an outer name that Python would read one way and the text form another."""
    nodes, own = _nodes_and_own_names(definition)
    for node in nodes:
        match node:
            case ast.Call(ast.Name(name)) if name in _MEANINGS and name not in own:
                meaning = outer.get(name, _MEANINGS[name])
                if meaning is not _MEANINGS[name] and meaning is not getattr(np, name, _MEANINGS):
                    raise Mistake(node, f"{name} here is not the one from loopfold.text")
            case ast.Name(name) if name not in own:
                if isinstance(outer.get(name), np.generic | np.ndarray):
                    reason = f"{name} is a NumPy value: make it a parameter or a Python number"
                    raise Mistake(node, reason)
