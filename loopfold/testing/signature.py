"""A text's parameters and sizes, read with nothing but Python."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopfold import text as form

FORM = {name: getattr(form, name) for name in form.__all__}


@dataclass(frozen=True)
class Parameter:
    """One annotation, taken apart. `mode` is "in", "Out" or "InOut"."""

    name: str
    mode: str
    dtype: np.dtype[Any]
    shape: list[ast.expr]
    strides: list[ast.expr]


@dataclass(frozen=True)
class Signature:
    """A function's syntax tree, its parameters and its assumptions."""

    function: ast.FunctionDef
    parameters: list[Parameter]
    assumes: list[ast.expr]

    @classmethod
    def of(cls, text: str) -> "Signature":
        """Read the function in a text."""
        text = text.removeprefix("\ufeff")
        indented = re.search(r"^[ \t]+def ", text, re.MULTILINE)
        tree = ast.parse(f"if True:\n{text}" if indented else text)
        function = next((n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef)), None)
        if function is None:
            raise ValueError(f"expected a Program or its text, not {text[:60]!r}")
        parameters = list(map(_parameter, (*function.args.posonlyargs, *function.args.args)))
        assumes = [line.test for line in function.body if isinstance(line, ast.Assert)]
        return cls(function, parameters, assumes)


def _parameter(arg: ast.arg) -> Parameter:
    node: Any = arg.annotation
    mode, shape, strides = "in", [], []
    while isinstance(node, ast.Subscript):
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        match node.value:
            case ast.Name("Out" | "InOut" as mode):
                node = node.slice
            case ast.Name("Strided"):
                node, *strides = items
            case _:
                node, shape = node.value, items
    return Parameter(arg.arg, mode, FORM[node.id].dtype, shape, strides)


def sizes_from(parameters: Sequence[Parameter], given: Mapping[str, Any]) -> dict[str, int]:
    """The value of each symbol, found from whichever extent has no other unknown."""
    extents, strides = [], []
    for p in parameters:
        if (array := given.get(p.name)) is not None:
            extents += [(p.name, *pair) for pair in zip(p.shape, array.shape, strict=True)]
            steps = [stride // array.itemsize for stride in array.strides]
            strides += [(p.name, *pair) for pair in zip(p.strides, steps, strict=False)]
    sizes: dict[str, int] = {}
    bare_first = sorted(extents, key=lambda equation: not isinstance(equation[1], ast.Name))
    while solvable := [e for e in bare_first + strides if len(unknowns(e[1], sizes)) == 1]:
        _, size, extent = solvable[0]
        (symbol,) = unknowns(size, sizes)
        # A bare symbol is its extent. For any other expression, try each size in turn.
        tried = [extent] if isinstance(size, ast.Name) else range(64 * abs(extent) + 1024)
        fitting = (n for n in tried if evaluate(size, sizes | {symbol: n}) == extent)
        sizes[symbol] = next(fitting, 0)
    for name, size, extent in extents:
        if (expected := evaluate(size, sizes)) != extent:
            raise ValueError(f"{name} has {extent} where {ast.unparse(size)} is {expected}")
    return sizes


def unknowns(size: ast.expr, sizes: Mapping[str, int]) -> set[str]:
    """The symbols in an expression that have no value yet."""
    if isinstance(size, ast.Name):
        return {size.id} - set(sizes)
    nodes = list(ast.walk(size))
    called = {n for call in nodes if isinstance(call, ast.Call) for n in ast.walk(call.func)}
    return {n.id for n in nodes if isinstance(n, ast.Name) and n not in called} - set(sizes)


def evaluate(size: ast.expr, sizes: Mapping[str, int]) -> int:
    """An expression of sizes, as Python computes it."""
    if missing := unknowns(size, sizes):
        raise ValueError(f"no argument gives the size {', '.join(sorted(missing))}")
    if isinstance(size, ast.Name):
        return sizes[size.id]
    return int(eval(compile(ast.Expression(size), "<size>", "eval"), FORM | dict(sizes)))
