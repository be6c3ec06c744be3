"""A program's meaning: its text, run by Python on NumPy arrays.

Nothing here calls the parser, the binder or any analysis, so a fault in them cannot hide itself.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from loopfold import text as form
from loopfold.adt import Program
from loopfold.testing.signature import FORM, Parameter, Signature, evaluate, sizes_from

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
    return PythonProgram(program).run(arguments, strict)


class PythonProgram:
    """A text that Python has compiled, to be run many times."""

    def __init__(self, program: Program | str) -> None:
        if not isinstance(program, Program | str):
            raise TypeError(f"expected a Program or its text, not {type(program).__name__}")
        self.signature = Signature.of(str(program))
        self._code = _compiled(self.signature.function)

    def run(self, arguments: Mapping[str, Any], strict: bool = False) -> dict[str, Any]:
        """See `run_as_python`."""
        parameters = self.signature.parameters
        _check_names(parameters, arguments)
        given = {p.name: _array(p, arguments[p.name]) for p in parameters if p.name in arguments}
        sizes = sizes_from(parameters, given)
        values: dict[str, Any] = {}
        for p in parameters:
            if p.mode == "Out":
                shape = tuple(evaluate(size, sizes) for size in p.shape)
                values[p.name] = _Tensor.poisoned(p.name, shape, p.dtype, strict)
            elif p.mode == "in" and not p.shape:
                values[p.name] = given[p.name][()]
            else:
                values[p.name] = _Tensor(p.name, given[p.name])
                given[p.name].flags.writeable = p.mode == "InOut"

        def empty(tensor_type: Any, scope: str = "auto") -> _Tensor:
            shape = tuple(max(size, 0) for size in tensor_type.shape)
            return _Tensor.poisoned("a temporary", shape, tensor_type.dtype, strict)

        names = FORM | {"empty": empty, "call": _call, "lazy": _Parts().lazy} | sizes | values
        with np.errstate(all="ignore"):
            exec(self._code, names)
        return {p.name: values[p.name].array for p in parameters if p.mode != "in"}


def _check_names(parameters: Sequence[Parameter], arguments: Mapping[str, Any]) -> None:
    if missing := [p.name for p in parameters if p.mode != "Out" and p.name not in arguments]:
        raise TypeError(f"no argument for {', '.join(missing)}")
    if extra := sorted(set(arguments) - {p.name for p in parameters}):
        raise TypeError(f"no parameter named {', '.join(extra)}")


def _array(parameter: Parameter, argument: Any) -> Any:
    """The argument itself where it is only read, since its strides may bind symbols."""
    name, dtype, rank = parameter.name, parameter.dtype, len(parameter.shape)
    array = np.asarray(argument, dtype if type(argument) in (bool, int, float) else None)
    if array.dtype != dtype or array.ndim != rank:
        raise TypeError(f"{name} is {dtype} of rank {rank}, not {array.dtype} of rank {array.ndim}")
    return array.copy(order="K") if parameter.mode == "InOut" else array.view()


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
        poison = {"f": np.nan, "c": np.nan, "b": True}.get(
            dtype.kind, int("55" * dtype.itemsize, 16)
        )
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
