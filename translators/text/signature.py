"""Parameters and tensor types."""

import ast
from collections.abc import Container, Iterator
from typing import Literal

from loopfold.adt import Const, DType, Expr, Param, Tensor
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.text.expressions import ExpressionReader, listed
from loopfold.translators.text.python_integers import unchecked
from loopfold.translators.text.source import Mistake


def parameters_of(function: ast.FunctionDef) -> list[tuple[ast.arg, ast.expr]]:
    """Each parameter with its annotation."""
    arguments = function.args
    for extra in (arguments.vararg, arguments.kwarg):
        if extra is not None:
            raise Mistake(extra, "a program takes a fixed list of plain parameters")
    for default in filter(None, (*arguments.defaults, *arguments.kw_defaults)):
        raise Mistake(default, "a parameter has no default value")
    annotated = []
    for arg in (*arguments.posonlyargs, *arguments.args):
        if arg.annotation is None:
            raise Mistake(arg, f"{arg.arg} needs a type, as in {arg.arg}: f32[N]")
        if _is_int(arg):
            raise Mistake(arg, f"an integer follows a `*`, as in (A: f32[N], *, {arg.arg}: int)")
        annotated.append((arg, arg.annotation))
    return annotated


def integers_of(function: ast.FunctionDef) -> list[ast.arg]:
    """The parameters after the `*`."""
    for arg in function.args.kwonlyargs:
        if not _is_int(arg):
            raise Mistake(arg, f"only integers follow the `*`, as in {arg.arg}: int")
    return function.args.kwonlyargs


def _is_int(arg: ast.arg) -> bool:
    return isinstance(arg.annotation, ast.Name) and arg.annotation.id == "int"


def symbols_in(annotation: ast.expr, constants: Container[str]) -> Iterator[ast.Name]:
    """The names that an annotation uses as sizes or strides."""
    _, _, shape, strides = _taken_apart(_mode(annotation)[1])
    nodes = [node for size in (*shape, *strides) for node in ast.walk(size)]
    functions = {n for call in nodes if isinstance(call, ast.Call) for n in ast.walk(call.func)}
    for node in nodes:
        if isinstance(node, ast.Name) and node not in functions and node.id not in constants:
            yield node


def read_parameter(name: str, annotation: ast.expr, reader: ExpressionReader) -> Param:
    """`name: annotation`."""
    mode, inner = _mode(annotation)
    return Param(read_tensor(name, inner, reader), mode)


def read_tensor(name: str, annotation: ast.expr, reader: ExpressionReader) -> Tensor:
    """A tensor from a type such as `f32[N, 4]`."""
    strided, dtype, shape, strides = _taken_apart(annotation)
    if strided and len(strides) != len(shape):
        raise Mistake(annotation, f"{name} needs {len(shape)} strides, not {len(strides)}")
    sizes = tuple(_size(node, reader, "a size") for node in shape)
    for node, size in zip(shape, sizes, strict=True):
        if isinstance(size, Const) and size.value < 0:
            raise Mistake(node, "a size is never negative")
    return Tensor(name, dtype, sizes, tuple(_size(node, reader, "a stride") for node in strides))


def _size(node: ast.expr, reader: ExpressionReader, what: str) -> Expr:
    size = unchecked(reader.integer(node, what))
    if loads := loads_in(size):
        source = loads[0].tensor.name.strip("? ").split()[0]
        raise Mistake(node, f"{what} is made of numbers and sizes, and cannot read {source}")
    return size


def _mode(annotation: ast.expr) -> tuple[Literal["in", "out", "inout"], ast.expr]:
    match annotation:
        case ast.Subscript(ast.Name("Out"), inner):
            return "out", inner
        case ast.Subscript(ast.Name("InOut"), inner):
            return "inout", inner
    return "in", annotation


def _taken_apart(annotation: ast.expr) -> tuple[bool, DType, list[ast.expr], list[ast.expr]]:
    """Whether a type is `Strided`, then its element type, its sizes and its strides."""
    strided, strides = False, list[ast.expr]()
    match annotation:
        case ast.Subscript(ast.Name("Strided"), inner) if listed(inner):
            strided, (annotation, *strides) = True, listed(inner)
    match annotation:
        case ast.Name(name) if name in list(DType):
            return strided, DType(name), [], strides
        case ast.Subscript(ast.Name(name), shape) if name in list(DType):
            return strided, DType(name), listed(shape), strides
        case ast.Name(name) | ast.Subscript(ast.Name(name)):
            raise Mistake(annotation, f"{name} is not an element type: use {', '.join(DType)}")
    raise Mistake(annotation, "expected a type, such as f32 or f32[N, 4]")
