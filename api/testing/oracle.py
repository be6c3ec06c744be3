"""A program's meaning: its text, run by Python on NumPy arrays.

Nothing here calls the parser, the binder or any analysis, so a fault in them cannot hide itself.
"""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopfold import text as form
from loopfold.adt import Program

_FORM = {name: getattr(form, name) for name in form.__all__}
_DEEPEST_PYTHON_LOOPS = 16  # Python compiles at most 20 nested loops in one function.
_DEEPEST_LAZY_PARTS = 50


class UninitialisedRead(RuntimeError):
    """The program read an element that nothing had written."""


def run_as_python(
    program: Program | str, arguments: Mapping[str, Any], *, strict: bool = False
) -> dict[str, Any]:
    """Execute a program's text, and return new arrays for its Out and InOut parameters.

    The arguments are left as they were. Out parameters and temporaries start filled with a poison
    (NaN, or bytes of 0x55), and with `strict` reading one raises UninitialisedRead. An index
    outside its tensor raises IndexError. Unlike `lf.parse`, this runs the text: it must be trusted.

    >>> run_as_python('''
    ... def double(A: i32[N], C: Out[i32[N]]):
    ...     for i in range(N):
    ...         C[i] = 2 * A[i]
    ... ''', {"A": np.arange(3, dtype=np.int32)})
    {'C': array([0, 2, 4], dtype=int32)}
    """
    function = _definition(str(program))
    parameters = [_parameter(arg) for arg in (*function.args.posonlyargs, *function.args.args)]
    _check_names(parameters, arguments)
    given = {p.name: _array(p, arguments[p.name]) for p in parameters if p.name in arguments}
    sizes = _sizes(parameters, given)
    values: dict[str, Any] = {}
    for p in parameters:
        if p.mode == "Out":
            shape = tuple(_evaluate(size, sizes) for size in p.shape)
            values[p.name] = _Tensor.poisoned(p.name, shape, p.dtype, strict)
        elif p.mode == "in" and not p.shape:
            values[p.name] = given[p.name][()]
        else:
            values[p.name] = _Tensor(p.name, given[p.name])
            given[p.name].flags.writeable = p.mode == "InOut"

    def empty(tensor_type: Any, scope: str = "auto") -> _Tensor:
        shape = tuple(max(size, 0) for size in tensor_type.shape)
        return _Tensor.poisoned("a temporary", shape, tensor_type.dtype, strict)

    names = _FORM | {"empty": empty, "call": _call, "lazy": _Parts().lazy} | sizes | values
    with np.errstate(all="ignore"):
        exec(_compiled(function), names)
    return {p.name: values[p.name].array for p in parameters if p.mode != "in"}


@dataclass(frozen=True)
class _Parameter:
    name: str
    mode: str
    dtype: np.dtype[Any]
    shape: list[ast.expr]
    strides: list[ast.expr]


def _definition(text: str) -> ast.FunctionDef:
    text = text.removeprefix("\ufeff")
    indented = re.search(r"^[ \t]+def ", text, re.MULTILINE)
    tree = ast.parse(f"if True:\n{text}" if indented else text)
    return next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def _parameter(arg: ast.arg) -> _Parameter:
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
    return _Parameter(arg.arg, mode, _FORM[node.id].dtype, shape, strides)


def _check_names(parameters: Sequence[_Parameter], arguments: Mapping[str, Any]) -> None:
    if missing := [p.name for p in parameters if p.mode != "Out" and p.name not in arguments]:
        raise TypeError(f"no argument for {', '.join(missing)}")
    if extra := sorted(set(arguments) - {p.name for p in parameters}):
        raise TypeError(f"no parameter named {', '.join(extra)}")


def _array(parameter: _Parameter, argument: Any) -> Any:
    """The argument itself where it is only read, since its strides may bind symbols."""
    name, dtype, rank = parameter.name, parameter.dtype, len(parameter.shape)
    array = np.asarray(argument, dtype if type(argument) in (bool, int, float) else None)
    if array.dtype != dtype or array.ndim != rank:
        raise TypeError(f"{name} is {dtype} of rank {rank}, not {array.dtype} of rank {array.ndim}")
    return array.copy(order="K") if parameter.mode == "InOut" else array.view()


def _sizes(parameters: Sequence[_Parameter], given: Mapping[str, Any]) -> dict[str, int]:
    """The value of each symbol, found from whichever extent has no other unknown."""
    extents, strides = [], []
    for p in parameters:
        if (array := given.get(p.name)) is not None:
            extents += [(p.name, *pair) for pair in zip(p.shape, array.shape, strict=True)]
            steps = [stride // array.itemsize for stride in array.strides]
            strides += [(p.name, *pair) for pair in zip(p.strides, steps, strict=False)]
    sizes: dict[str, int] = {}
    bare_first = sorted(extents, key=lambda equation: not isinstance(equation[1], ast.Name))
    while solvable := [e for e in bare_first + strides if len(_unknowns(e[1], sizes)) == 1]:
        _, size, extent = solvable[0]
        (symbol,) = _unknowns(size, sizes)
        # A bare symbol is its extent. For any other expression, try each size in turn.
        tried = [extent] if isinstance(size, ast.Name) else range(64 * abs(extent) + 1024)
        fitting = (n for n in tried if _evaluate(size, sizes | {symbol: n}) == extent)
        sizes[symbol] = next(fitting, 0)
    for name, size, extent in extents:
        if (expected := _evaluate(size, sizes)) != extent:
            raise ValueError(f"{name} has {extent} where {ast.unparse(size)} is {expected}")
    return sizes


def _unknowns(size: ast.expr, sizes: Mapping[str, int]) -> set[str]:
    nodes = list(ast.walk(size))
    called = {n for call in nodes if isinstance(call, ast.Call) for n in ast.walk(call.func)}
    return {n.id for n in nodes if isinstance(n, ast.Name) and n not in called} - set(sizes)


def _evaluate(size: ast.expr, sizes: Mapping[str, int]) -> int:
    if unknowns := _unknowns(size, sizes):
        raise ValueError(f"no argument gives the size {', '.join(sorted(unknowns))}")
    return int(eval(compile(ast.Expression(size), "<size>", "eval"), _FORM | dict(sizes)))


def _compiled(function: ast.FunctionDef) -> Any:
    """The body as a module's code, with deep nests moved into functions that share its names."""
    nodes = list(ast.walk(function))
    names = sorted({n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store})

    def as_call(body: list[ast.stmt]) -> list[ast.stmt]:
        shell: Any = ast.parse("def __nest__(): pass\n__nest__()").body
        shell[0].body = [ast.Global(names), *body] if names else body
        return [ast.fix_missing_locations(statement) for statement in shell]

    def split(body: list[ast.stmt], depth: int) -> list[ast.stmt]:
        if depth == _DEEPEST_PYTHON_LOOPS and body:
            return as_call(split(body, 0))
        for statement in body:
            if isinstance(statement, ast.For | ast.If):
                statement.body = split(statement.body, depth + isinstance(statement, ast.For))
                statement.orelse = split(statement.orelse, depth)
        return body

    module = ast.Module(as_call(split(function.body, 0)), [])
    return compile(module, f"<{function.name}>", "exec", optimize=0)


class _Tensor:
    """An array that takes no negative index, casts what is stored, and may know what is unset."""

    def __init__(self, name: str, array: Any, unset: Any = None) -> None:
        self.name, self.array, self.unset = name, array, unset

    @classmethod
    def poisoned(cls, name: str, shape: tuple[int, ...], dtype: Any, strict: bool) -> "_Tensor":
        poison = {"f": np.nan, "b": True}.get(dtype.kind, int("55" * dtype.itemsize, 16))
        return cls(name, np.full(shape, poison, dtype), np.ones(shape, bool) if strict else None)

    def _checked(self, index: Any) -> tuple[Any, ...]:
        indices = index if isinstance(index, tuple) else (index,)
        for position, extent in zip(indices, self.array.shape, strict=False):
            if not 0 <= position < extent:
                place = [int(each) for each in indices]
                raise IndexError(f"{place} is outside {self.name}, of shape {self.array.shape}")
        return indices

    def __getitem__(self, index: Any) -> Any:
        indices = self._checked(index)
        unset = None if self.unset is None else self.unset[indices]
        if len(indices) < self.array.ndim:
            return _Tensor(self.name, self.array[indices], unset)
        if unset:
            raise UninitialisedRead(f"{[int(each) for each in indices]} of {self.name} is unset")
        return self.array[indices]

    def __setitem__(self, index: Any, value: Any) -> None:
        indices = self._checked(index)
        if isinstance(value, np.generic) and value.dtype != self.array.dtype:
            value = value.astype(self.array.dtype)
        self.array[indices] = value
        if self.unset is not None:
            self.unset[indices] = False


def _call(function: str, inputs: Sequence[Any], outputs: Sequence[Any], /, **keywords: Any) -> None:
    for tensor in inputs:
        if isinstance(tensor, _Tensor) and tensor.unset is not None and tensor.unset.any():
            raise UninitialisedRead(f"{function} reads {tensor.name}, part of which is unset")
    arrays = [tensor.array if isinstance(tensor, _Tensor) else tensor for tensor in inputs]
    form.call(function, arrays, [tensor.array for tensor in outputs], **keywords)
    for tensor in outputs:
        tensor.unset = None


class _TooDeep(Exception):
    """Carries a lazy part out to where the stack is short."""


class _Parts:
    """`lazy`, for chains of parts that are deeper than Python's stack."""

    def __init__(self) -> None:
        self._depth = 0

    def lazy(self, compute: Callable[[], Any]) -> Callable[[], Any]:
        known: list[Any] = []

        def attempt() -> None:
            self._depth += 1
            try:
                known.append(compute())
            finally:
                self._depth -= 1

        def part() -> Any:
            if not known and self._depth == _DEEPEST_LAZY_PARTS:
                raise _TooDeep(attempt)
            if not known and self._depth:
                attempt()
            pending = [] if known else [attempt]
            while pending:  # Expressions have no effects, so one that was cut short can start over.
                try:
                    pending[-1]()
                    pending.pop()
                except _TooDeep as deeper:
                    pending.append(deeper.args[0])
            return known[0]

        return part
