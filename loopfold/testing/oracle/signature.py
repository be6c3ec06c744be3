"""A function's parameters, and the sizes that some arguments give it."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopfold.testing.oracle.vocabulary import NAMES, TYPES

_PROBES = (2, 3, 7, 1009, 2**20 + 7, 2**31 + 11)


class Formula:
    """An extent, a stride or an assumption: an expression of the sizes."""

    def __init__(self, node: ast.expr) -> None:
        nodes = list(ast.walk(node))
        called = {n for call in nodes if isinstance(call, ast.Call) for n in ast.walk(call.func)}
        self.symbols = {n.id for n in nodes if isinstance(n, ast.Name) and n not in called}
        self.text = ast.unparse(node)
        self._code = compile(self.text, "<size>", "eval")

    def __call__(self, sizes: Mapping[str, int]) -> int:
        if missing := self.symbols - sizes.keys():
            raise ValueError(
                f"no argument gives the size {', '.join(sorted(missing))}; give it by name"
            )
        return int(eval(self._code, NAMES, sizes))

    def solved(self, value: int, sizes: Mapping[str, int]) -> dict[str, int]:
        """The one symbol that it lacks, if it is linear in that. Otherwise nothing."""
        lacking = self.symbols - sizes.keys()
        if len(lacking) != 1:
            return {}
        (symbol,) = lacking
        if self.text == symbol:
            return {symbol: value}
        try:
            origin, at_one, *others = (self({**sizes, symbol: n}) for n in (0, 1, *_PROBES))
        except ArithmeticError:
            return {}
        slope = at_one - origin
        is_linear = slope and others == [origin + slope * n for n in _PROBES]
        return {symbol: (value - origin) // slope} if is_linear else {}


@dataclass(frozen=True)
class Parameter:
    """One annotation, taken apart. `mode` is "in", "Out" or "InOut"."""

    name: str
    mode: str
    dtype: np.dtype[Any]
    shape: list[Formula]
    strides: list[Formula]


class Signature:
    """A function's parameters and assumptions, and the symbols in its shapes and strides."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.parameters = list(map(_parameter, (*function.args.posonlyargs, *function.args.args)))
        self.assumes = [Formula(s.test) for s in function.body if isinstance(s, ast.Assert)]
        self.extents = [extent for p in self.parameters for extent in p.shape]
        self.integers = [arg.arg for arg in function.args.kwonlyargs]
        self.sizes = sorted({name for e in self.extents for name in e.symbols}.union(self.integers))
        in_strides = {name for p in self.parameters for step in p.strides for name in step.symbols}
        self.stride_symbols = sorted(in_strides.difference(self.sizes))

    def solved(self, arrays: Mapping[str, Any], named: Mapping[str, int]) -> dict[str, int]:
        """The named sizes, and those that the arrays' shapes and strides settle."""
        extents: list[tuple[Formula, int]] = []
        strides: list[tuple[Formula, int]] = []
        for p in self.parameters:
            if (array := arrays.get(p.name)) is not None:
                extents += zip(p.shape, array.shape, strict=True)
                for axis, stride in enumerate(p.strides):
                    if array.size and array.shape[axis] > 1:  # No other is ever stepped by.
                        strides.append((stride, array.strides[axis] // array.itemsize))
        extents.sort(key=lambda equation: not equation[0].text.isidentifier())
        sizes = dict(named)
        while found := next(filter(None, (f.solved(n, sizes) for f, n in extents + strides)), None):
            sizes |= found
        return dict.fromkeys(self.stride_symbols, 0) | sizes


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
    dtype = TYPES[node.id].dtype
    return Parameter(arg.arg, mode, dtype, list(map(Formula, shape)), list(map(Formula, strides)))
