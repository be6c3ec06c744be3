"""A function's code with its control flow desugared, if its source is at hand and is current."""

import __future__

import ast
import copy
import dis
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from loopfold.tracing.control.builtins import NAMES
from loopfold.tracing.control.desugaring import Desugarer
from loopfold.tracing.control.syntax import MADE

_DECIDING = ("POP_JUMP", "JUMP_IF", "FOR_ITER", "IS_OP", "UNARY_NOT", "JUMP_BACKWARD")


def decides(code: CodeType) -> bool:
    """Whether the code, or a function defined in it, asks Python for a value."""
    return any(
        not NAMES.isdisjoint(each.co_names)
        or any(i.opname.startswith(_DECIDING) for i in dis.get_instructions(each))
        for each in _codes_in(code)
    )


def desugared(code: CodeType, namespace: dict[str, Any]) -> tuple[CodeType, bool]:
    """The code to trace, and whether every function in it was desugared."""
    if not decides(code):
        return code, True
    return _desugared(
        code, code.co_filename, "".join(linecache.getlines(code.co_filename, namespace))
    )


@lru_cache(maxsize=256)
def _desugared(code: CodeType, filename: str, text: str) -> tuple[CodeType, bool]:
    statements = _parsed(text)
    around = [s for s in statements if _first_line(s) <= code.co_firstlineno <= (s.end_lineno or 0)]
    imports = [
        ast.copy_location(ast.Import([ast.alias("_", (a.asname or a.name).partition(".")[0])]), s)
        for s in _imports(statements)
        for a in s.names
    ]
    # An import changes how Python calls a method. A notebook compiles each statement alone.
    for prelude in (imports, []):
        plain = _namesakes(code, [*prelude, *around])
        if code in plain:  # So the file has not been edited since.
            desugarer = Desugarer(filename)
            changed = [
                _OnLine(code.co_firstlineno, desugarer).visit(copy.deepcopy(s)) for s in around
            ]
            found = _namesakes(code, changed)
            if (
                len(found) == len(plain)
                and found[plain.index(code)].co_freevars == code.co_freevars
            ):
                return found[plain.index(code)], desugarer.is_complete
    return code, False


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


def _namesakes(code: CodeType, statements: list[Any]) -> list[CodeType]:
    """The functions in some statements that have the code's name and line."""
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.fix_missing_locations(ast.Module(statements, []))
            whole = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    except (SyntaxError, RecursionError):
        return []
    return [
        each
        for each in _codes_in(whole)
        if (each.co_name, each.co_firstlineno) == (code.co_name, code.co_firstlineno)
        and MADE not in each.co_varnames
    ]


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _codes_in(constant) if isinstance(constant, CodeType) else ()


class _OnLine(ast.NodeTransformer):
    """Desugars the functions that start on one line."""

    def __init__(self, line: int, desugarer: Desugarer) -> None:
        self._line, self._desugarer = line, desugarer

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.FunctionDef | ast.Lambda) and _first_line(node) == self._line:
            return self._desugarer.visit(node)
        return self.generic_visit(node)
