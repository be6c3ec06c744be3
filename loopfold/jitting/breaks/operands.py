"""A statement as several, each of one operation, so that only the one at fault is a break."""

import ast
import builtins
import copy
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from loopfold.tracing.control.syntax import get, put

_IN_ORDER = (ast.BinOp, ast.UnaryOp, ast.Subscript, ast.Attribute, ast.Tuple, ast.List, ast.Call)
"""These evaluate all their operands, from left to right."""
_FIXED = frozenset(name for each in (builtins, np.ndarray, list, dict) for name in dir(each))
"""Functions and methods that no argument would replace, and that a kernel could not hand back."""


def one_at_a_time(
    statement: Any, fresh: Callable[[], str], steady: Container[str]
) -> list[ast.stmt]:
    """Assignments of the operands, and then the statement. No call rebinds a `steady` name."""
    found: list[ast.stmt] = []

    def named(node: Any) -> Any:
        if isinstance(node, ast.Constant) or (isinstance(node, ast.Name) and node.id in steady):
            return node
        found.append(put(node, flat(node), name := fresh()))
        return ast.copy_location(get(name), node)

    def flat(node: Any) -> Any:
        if not _is_plain(node):
            return node
        node = copy.copy(node)
        match node:
            case ast.Call(function, args, keywords):
                # In `self.log.append(self.flush())`, the list is the one from before the flush.
                may_change = _calls(*args, *keywords)
                match function:
                    case _ if _is_dotted(function) and not may_change:
                        pass
                    case ast.Name(name) if name in _FIXED:
                        pass
                    case ast.Attribute(owner, name) if name in _FIXED or not may_change:
                        node.func = copy.copy(function)
                        node.func.value = named(owner)
                    case _:
                        node.func = named(function)
                node.args = [*map(named, args)]
                node.keywords = [ast.keyword(each.arg, named(each.value)) for each in keywords]
            case ast.BinOp(left, _, right):
                node.left, node.right = named(left), named(right)
            case ast.Compare(left, _, [right]):
                node.left, node.comparators = named(left), [named(right)]
            case ast.UnaryOp(_, operand):
                node.operand = named(operand)
            case ast.Tuple(items) | ast.List(items):
                node.elts = [*map(named, items)]
            case ast.Subscript(value) | ast.Attribute(value):
                node.value = named(value)
        return node

    last = copy.copy(statement)
    # `a[i] += f()` reads `a[i]` before it calls.
    reads_first = isinstance(last, ast.AugAssign) and getattr(last.target, "id", "") not in steady
    binds = any(isinstance(node, ast.NamedExpr) for node in ast.walk(last))
    if _calls(last.value) and not (reads_first or binds):
        is_alone = isinstance(last, ast.Expr) or all(
            isinstance(t, ast.Name) for t in getattr(last, "targets", [0])
        )
        last.value = flat(last.value) if is_alone else named(last.value)
    return [*found, last]


def _is_plain(node: Any) -> bool:
    """Whether its operands can be named beforehand, as a `*args` cannot."""
    if isinstance(node, ast.Compare):
        return len(node.ops) == 1
    spreads = any(
        isinstance(x, ast.Starred) or (isinstance(x, ast.keyword) and not x.arg)
        for x in ast.iter_child_nodes(node)
    )
    return isinstance(node, _IN_ORDER) and not (spreads or _is_dotted(node))


def _calls(*nodes: ast.AST) -> bool:
    return any(isinstance(each, ast.Call) for node in nodes for each in ast.walk(node))


def _is_dotted(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) or (
        isinstance(node, ast.Attribute) and _is_dotted(node.value)
    )
