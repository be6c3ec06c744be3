"""Pieces of the code that desugaring writes."""

import ast
from collections.abc import Iterable
from typing import Any

FLOW, MADE = "<flow>", "<made>"
"""The global that holds the Flow, and the parameter that marks a lambda as none of the user's."""


def get(name: str) -> ast.expr:
    """A variable's value."""
    return ast.Name(name, ast.Load())


def put(at: ast.AST, value: Any, *names: str) -> ast.stmt:
    """An assignment of an expression or a constant, on the line of another node."""
    value = value if isinstance(value, ast.expr) else ast.Constant(value)
    return ast.copy_location(ast.Assign([ast.Name(n, ast.Store()) for n in names], value), at)


def of_flow(name: str) -> ast.expr:
    """An attribute of the Flow."""
    return ast.Attribute(get(FLOW), name, ast.Load())


def call(name: str, *args: ast.expr) -> ast.expr:
    """A call of one of its methods."""
    return call_on(FLOW, name, *args)


def call_on(holder: str, name: str, *args: ast.expr) -> ast.expr:
    """A call of a method of what a variable holds."""
    return ast.Call(ast.Attribute(get(holder), name, ast.Load()), [*args], [])


def later(value: ast.expr, *parameters: str) -> ast.expr:
    """A lambda."""
    named = [*map(ast.arg, parameters)]
    arguments = ast.arguments([], named, None, [ast.arg(MADE)], [ast.Constant(None)], None, [])
    return ast.Lambda(arguments, value)


def cells(names: Iterable[str]) -> ast.expr:
    """A lambda whose closure holds those of the variables that are local."""
    return later(ast.Tuple([*map(get, sorted(names))], ast.Load()))


def define(
    at: ast.AST, name: str, parameters: Iterable[str], body: list[ast.stmt]
) -> ast.FunctionDef:
    """A `def`."""
    (function,) = ast.parse("def f(): pass").body  # Its fields differ from version to version.
    assert isinstance(function, ast.FunctionDef)
    function.name, function.body, function.args.args = name, body, [*map(ast.arg, parameters)]
    return ast.copy_location(function, at)
