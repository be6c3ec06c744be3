"""Running a program's text, or a transcription of its tree."""

import ast
import re
import sys
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from loopfold.adt import Program, Store
from loopfold.testing.oracle.signature import Parameter, Signature
from loopfold.testing.oracle.tensors import CheckedTensor, call
from loopfold.testing.oracle.transcription import Transcription
from loopfold.testing.oracle.vocabulary import NAMES, ElementType

_DEEPEST_PYTHON_LOOPS = 16  # Python compiles at most 20 nested loops in one function.


def run_as_python(
    program: Program | str, arguments: Mapping[str, Any], *, strict: bool = False
) -> dict[str, Any]:
    """Execute a program as plain Python, and return new arrays for its Out and InOut parameters.

    It takes arguments as `lf.run` does, sizes by name included, and leaves them as they were. Out
    parameters and temporaries start filled with a poison (NaN, or bytes of 0x55), and with `strict`
    reading one raises UninitialisedRead. An index outside its tensor raises IndexError. Unlike
    `lf.parse`, this runs a text that it is given: it must be trusted.

    >>> run_as_python('''
    ... def double(A: i32[N], C: Out[i32[N]]):
    ...     for i in range(N):
    ...         C[i] = 2 * A[i]
    ... ''', {"A": np.arange(3, dtype=np.int32)})
    {'C': array([0, 2, 4], dtype=int32)}
    """
    return PythonProgram(program).run(arguments, strict)


class PythonProgram:
    """A program that Python has compiled, to be run many times."""

    def __init__(
        self, program: Program | str, overrides: Mapping[Store, Callable[..., Any]] | None = None
    ) -> None:
        self._integer: Callable[[int], Any]
        if isinstance(program, Program):
            tree = Transcription(program, overrides or {})
            function, self._integer = tree.function, np.int64
            self._names = NAMES | tree.constants | {"range": _typed_range, "__goes_on__": bool}
        elif isinstance(program, str):
            function, self._integer, self._names = _function_in(program), int, NAMES
        else:
            raise TypeError(f"expected a Program or its text, not {type(program).__name__}")
        self.signature = Signature(function)
        self._code = _compiled(function)
        self._lazy_parts = sum(isinstance(node, ast.Lambda) for node in ast.walk(function))

    def run(self, arguments: Mapping[str, Any], strict: bool = False) -> dict[str, Any]:
        """See `run_as_python`."""
        return {name: tensor.array for name, tensor in self.execute(arguments, strict).items()}

    def execute(
        self,
        arguments: Mapping[str, Any],
        strict: bool,
        tensor: type[CheckedTensor] = CheckedTensor,
        **replaced: Any,
    ) -> dict[str, Any]:
        """The output tensors of a run, in which some of the form's names may be replaced."""
        parameters = self.signature.parameters
        given, sizes = self._bound(arguments)
        values: dict[str, Any] = {name: self._integer(size) for name, size in sizes.items()}
        for p in parameters:
            if p.mode == "Out":
                shape = tuple(extent(sizes) for extent in p.shape)
                values[p.name] = tensor.poisoned(p.name, shape, p.dtype, strict)
            elif p.mode == "InOut":
                values[p.name] = tensor(p.name, given[p.name].copy(order="K"))
            else:
                given[p.name].flags.writeable = False
                values[p.name] = tensor(p.name, given[p.name]) if p.shape else given[p.name][()]

        def empty(tensor_type: ElementType, scope: str = "auto") -> CheckedTensor:
            shape = tuple(max(size, 0) for size in tensor_type.shape)
            return tensor.poisoned("a temporary", shape, tensor_type.dtype, strict)

        # Each lazy part may wait on the one before, in two frames that take none of C's stack.
        sys.setrecursionlimit(sys.getrecursionlimit() + 2 * self._lazy_parts)
        try:
            with np.errstate(all="ignore"):
                exec(self._code, self._names | {"empty": empty, "call": call} | replaced | values)
        finally:
            sys.setrecursionlimit(sys.getrecursionlimit() - 2 * self._lazy_parts)
        return {p.name: values[p.name] for p in parameters if p.mode != "in"}

    def _bound(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, int]]:
        """The arguments as arrays, and the sizes."""
        signature, parameters = self.signature, self.signature.parameters
        if missing := [p.name for p in parameters if p.mode != "Out" and p.name not in arguments]:
            raise TypeError(f"no argument for {', '.join(missing)}")
        given = {p.name: _array(p, arguments[p.name]) for p in parameters if p.name in arguments}
        named = {name: value for name, value in arguments.items() if name not in given}
        for name, value in named.items():
            if name not in signature.sizes + signature.stride_symbols:
                raise TypeError(f"no parameter named {name}, and no size either")
            if not isinstance(value, Integral) or isinstance(value, bool):
                raise TypeError(f"the size {name} must be an integer, not {type(value).__name__}")
        sizes = signature.solved(given, {name: int(value) for name, value in named.items()})
        for p in (p for p in parameters if p.name in given):
            for extent, found in zip(p.shape, given[p.name].shape, strict=True):
                if extent(sizes) != found:
                    raise ValueError(f"{p.name} has {found} where {extent.text} is {extent(sizes)}")
        return given, sizes


def _typed_range(start: int, stop: int) -> Any:
    return map(np.int64, range(start, stop))


def _function_in(text: str) -> ast.FunctionDef:
    text = text.removeprefix("\ufeff")
    indented = re.search(r"^[ \t]+def ", text, re.MULTILINE)
    for node in ast.walk(ast.parse(f"if True:\n{text}" if indented else text)):
        if isinstance(node, ast.FunctionDef):
            return node
    raise ValueError(f"expected a Program or its text, not {text[:60]!r}")


def _array(parameter: Parameter, argument: Any) -> Any:
    """A view of the argument, with its strides, since they may bind symbols."""
    name, dtype, rank = parameter.name, parameter.dtype, len(parameter.shape)
    if type(argument) in (bool, int, float, complex) and np.result_type(argument, dtype) == dtype:
        argument = np.asarray(argument, dtype)
    array = np.asarray(argument)
    if array.dtype.newbyteorder("=") != dtype or array.ndim != rank:
        raise TypeError(f"{name} is {dtype} of rank {rank}, not {array.dtype} of rank {array.ndim}")
    return array.astype(dtype, copy=False).view()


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
            if isinstance(statement, ast.For | ast.While | ast.If):
                statement.body = split(statement.body, depth + (type(statement) is not ast.If))
                statement.orelse = split(statement.orelse, depth)
        return body

    module = ast.Module(as_call(split(function.body, 0)), [])
    return compile(module, f"<{function.name}>", "exec", optimize=0)
