"""A function's code with its control flow desugared, if its source is at hand and is current."""

import __future__

import ast
import copy
import dis
import inspect
import linecache
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise, starmap
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from loopfold.tracing import bytecode
from loopfold.tracing.control.desugaring import Desugarer
from loopfold.tracing.control.syntax import define

DESUGARED, _ITSELF = "<desugared>", "<itself>"
"""The attribute of a function that has no source and brings its own desugared code."""
_DECIDING = ("POP_JUMP", "JUMP_IF", "JUMP_BACKWARD", "FOR_ITER", "UNARY_NOT", "IS_OP", "CONTAINS")
_PLAIN_KEYS = ("LOAD_CONST", "LOAD_SMALL_INT", "BUILD_")


def _decides(function: FunctionType) -> bool:
    """Whether it, or a function defined in it, may ask Python for a value."""
    instructions = instructions_in(function.__code__)
    loads = (each for each in instructions if each.opname == "LOAD_GLOBAL")
    of_numpy = {_start(each) for each in loads if function.__globals__.get(each.argval) is np}

    def asks(before: dis.Instruction, now: dis.Instruction) -> bool:
        if now.opname == "BINARY_SUBSCR" or now.argrepr == "[]":  # It may pick from a tuple.
            return not before.opname.startswith(_PLAIN_KEYS)
        if now.opname.startswith("CALL"):  # Any name may stand for `float` or `math.sin`.
            return _start(now) not in of_numpy
        return now.opname.startswith(_DECIDING)

    return any(starmap(asks, pairwise(instructions)))


def _start(instruction: dis.Instruction) -> object:
    return (place := instruction.positions) and (place.lineno, place.col_offset)


def instructions_in(code: CodeType) -> Sequence[dis.Instruction]:
    """Those of the code, and of the functions that it defines."""
    return [i for each in _codes_in(code) for i in bytecode.instructions(each)]


def desugared(function: FunctionType) -> CodeType:
    """The code to trace."""
    code = function.__code__
    if DESUGARED in vars(function) or not _decides(function):
        return vars(function).get(DESUGARED, code)  # type: ignore[no-any-return]
    return _desugared(code, code.co_filename, _text_of(code, function.__globals__))


@lru_cache(maxsize=256)
def _desugared(code: CodeType, filename: str, text: str) -> CodeType:
    if (definition := _definition(code, text)) is not None:
        with suppress(SyntaxError, RecursionError):  # Python limits how deep code may be.
            new = compiled_like(code, Desugarer(filename).visit(definition), code.co_freevars)
            if new.co_freevars == code.co_freevars:
                return new
    return code


def definition_of(code: CodeType, namespace: dict[str, Any]) -> ast.FunctionDef | None:
    """A function's own copy of its syntax, as a `def` even if it is a lambda."""
    return _definition(code, _text_of(code, namespace))


def _text_of(code: CodeType, namespace: dict[str, Any]) -> str:
    return "".join(linecache.getlines(code.co_filename, namespace))


def _definition(code: CodeType, text: str) -> ast.FunctionDef | None:
    statements, line = _parsed(text), code.co_firstlineno
    around = [s for s in statements if _first_line(s) <= line <= (s.end_lineno or 0)]
    imported = {
        (a.asname or a.name).partition(".")[0] for s in _imports(statements) for a in s.names
    }
    used = imported & {
        name
        for each in _codes_in(code)
        for name in (*each.co_names, *each.co_freevars, *each.co_varnames, *each.co_cellvars)
    }
    for node in (n for s in around for n in ast.walk(s)):
        if isinstance(node, ast.FunctionDef | ast.Lambda) and _first_line(node) == line:
            # An import changes how Python calls a method. A notebook compiles each statement alone.
            for modules in (used, set()):
                with suppress(SyntaxError):
                    if _is_alike(code, _compiled(code, node, code.co_freevars, modules)):
                        return _as_def(copy.deepcopy(node))  # So the file has not been edited.
    return None


def _as_def(node: ast.FunctionDef | ast.Lambda) -> ast.FunctionDef:
    if isinstance(node, ast.FunctionDef):
        return node
    definition = define(node, "f", (), [ast.copy_location(ast.Return(node.body), node.body)])
    definition.args = node.args
    return definition


def _is_alike(a: CodeType, b: CodeType) -> bool:
    """Whether two codes do the same, on the same lines."""
    return a == b.replace(co_flags=a.co_flags, co_name=a.co_name)


def compiled_like(
    code: CodeType, definition: ast.FunctionDef, free: Sequence[str] = ()
) -> CodeType:
    """The code of a `def` that stands where a function does, and has its name."""
    new = _compiled(code, definition, free, ())
    return _renamed(new, new.co_qualname, code.co_qualname).replace(co_name=code.co_name)


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    inner = (_renamed(c, old, new) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_consts=tuple(inner), co_qualname=code.co_qualname.replace(old, new, 1))


def function_like(
    owner: FunctionType, definition: ast.FunctionDef, free: Sequence[str]
) -> FunctionType:
    """A function that can be traced though it has no source, with some of another's closure."""
    code, desugarer = owner.__code__, Desugarer(owner.__code__.co_filename)
    plain, cells = compiled_like(code, definition, free), owner.__closure__ or ()
    closure = tuple(cells[code.co_freevars.index(name)] for name in plain.co_freevars)
    function = FunctionType(plain, owner.__globals__, closure=closure)
    new = desugarer.visit(copy.deepcopy(definition))
    vars(function)[DESUGARED] = compiled_like(code, new, free)
    return function


def _compiled(code: CodeType, node: Any, free: Sequence[str], modules: Iterable[str]) -> CodeType:
    node = copy.copy(node)
    node.name = _ITSELF  # By its own name it would find itself in the function around it.
    outer: Any = define(
        node, "outer", free, [ast.Expr(node) if isinstance(node, ast.Lambda) else node]
    )
    scopes = code.co_qualname.split(".")
    classes = [name for name, after in pairwise(scopes) if "<locals>" not in (name, after)]
    if classes:  # Private names are mangled with the innermost class's.
        (holder,) = ast.parse("class C: pass").body
        vars(holder).update(name=classes[-1], body=[outer])
        outer = holder
    imports = [ast.Import([ast.alias("_", name)]) for name in modules]
    module = ast.fix_missing_locations(ast.Module([*imports, outer], []))
    flags = code.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        whole = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    wrapper = next(
        each
        for each in _codes_in(whole)
        if each.co_name == "outer" and each.co_flags & inspect.CO_OPTIMIZED
    )
    return [each for each in wrapper.co_consts if isinstance(each, CodeType)][-1]


@lru_cache(maxsize=8)
def _parsed(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError):
        return []


def _imports(nodes: Any) -> Iterator[ast.Import | ast.ImportFrom]:
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        elif isinstance(node, ast.If | ast.Try | ast.With | ast.ExceptHandler):
            yield from _imports(ast.iter_child_nodes(node))


def _first_line(node: Any) -> int:
    return int(min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))))


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _codes_in(constant) if isinstance(constant, CodeType) else ()
