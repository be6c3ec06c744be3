"""A whole function, read into a Program."""

import ast
from collections.abc import Mapping
from itertools import takewhile

from loopfold.adt import Expr, Program, Var
from loopfold.adt.intervals import USUAL_SIZE
from loopfold.adt.operators import Number
from loopfold.adt.refusal import refusing
from loopfold.adt.vector import Vector
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.text.expressions import ExpressionReader
from loopfold.translators.text.local_variables import Findings, Locals
from loopfold.translators.text.python_integers import WeakInt, unchecked
from loopfold.translators.text.scope import Alias, Array, Scope, is_part_name
from loopfold.translators.text.signature import (
    integers_of,
    parameters_of,
    read_parameter,
    symbols_in,
)
from loopfold.translators.text.source import Mistake, blaming, function_in
from loopfold.translators.text.statements import StatementReader
from loopfold.translators.text.values import truth

_MOST_READINGS = 12


@refusing
def parse(text: str) -> Program:
    """Read a program from its text form. The text is never executed.

    Names and types are checked here. Bounds and loop kinds are left to `verify`.

    >>> print(parse('''
    ...     def halve(A: i32[N], C: Out[f32[N]]):
    ...         for i in range(N):
    ...             C[i] = A[i] / 2
    ... ''').unwrap())
    def halve(A: i32[N], C: Out[f32[N]]):
        for i in range(N):
            C[i] = f32(f64(A[i]) / 2.0)
    >>> print(parse("def f(A: f32[N]): A[0] = 1").failure())
    parse: line 1, column 19: A is read-only: declare it Out[...] or InOut[...]
    """
    with function_in(text) as function:
        for decorator in function.decorator_list:
            match decorator:
                case ast.Name("program") | ast.Attribute(attr="program"):
                    continue
            raise Mistake(decorator, "a program takes no decorator but @lf.program")
        return read_function(function, {}, {})


def read_function(
    function: ast.FunctionDef, constants: Mapping[str, Number], programs: Mapping[str, Program]
) -> Program:
    """The program of a syntax tree, given what its outer names stand for."""
    nodes = list(ast.walk(function))
    bound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    own_names = frozenset(bound | {node.arg for node in nodes if isinstance(node, ast.arg)})
    local_names = frozenset(filter(None, map(_local_assigned_by, nodes)))
    findings = Findings()
    for _ in range(_MOST_READINGS):
        local_variables = Locals(local_names, findings, reads_formulas=bool(programs))
        program = _read_once(function, Scope(own_names, constants, programs), local_variables)
        if not local_names or local_variables.found == findings:
            if local_variables.doubts:
                raise local_variables.doubts[0]
            return program
        findings, unsettled = local_variables.found, local_variables.found.unsettled(findings)
    place, name = unsettled or (function, min(local_names))
    raise Mistake(
        place, f"the type of {name} does not settle: give it one from the start, as in f32(0.0)"
    )


def _local_assigned_by(node: ast.AST) -> str | None:
    match node:
        case ast.Assign(value=ast.Call(ast.Name("empty"))):
            return None
        case ast.Assign([ast.Name(name)]) | ast.AugAssign(ast.Name(name)):
            return None if is_part_name(name) else name
    return None


def _read_once(function: ast.FunctionDef, scope: Scope, local_variables: Locals) -> Program:
    reader = ExpressionReader(scope, local_variables)
    annotated = parameters_of(function)
    for arg in integers_of(function):
        with blaming(arg):
            scope.define(arg.arg, Alias(WeakInt(Var(arg.arg), USUAL_SIZE), "an integer parameter"))
    integers = tuple(map(Var, scope.names))
    for _, annotation in annotated:
        for symbol in symbols_in(annotation, scope.constants):
            if symbol.id not in scope.names:
                with blaming(symbol):
                    scope.define(symbol.id, Alias(WeakInt(Var(symbol.id), USUAL_SIZE), "a size"))
    scope.own_names |= set(scope.names)
    params = [read_parameter(arg.arg, annotation, reader) for arg, annotation in annotated]
    for (arg, _), param in zip(annotated, params, strict=True):
        with blaming(arg):
            scope.define(arg.arg, Array(param.tensor, writable=param.mode != "in"))
    match function.returns:
        case ast.expr() as returns if getattr(returns, "value", ...) is not None:
            raise Mistake(returns, "a program returns nothing: declare an Out[...] parameter")
    body = [statement for statement in function.body if not _is_remark(statement)]
    if body and isinstance(body[-1], ast.Return) and body[-1].value is None:
        body.pop()
    leading = takewhile(lambda statement: isinstance(statement, ast.Assert), body)
    assumes = [_assumption(s.test, reader) for s in leading if isinstance(s, ast.Assert)]
    signature = Program(function.name, tuple(params), Vector(), tuple(assumes), integers=integers)
    return StatementReader(scope, local_variables, signature).program(body[len(assumes) :])


def _is_remark(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant(value)):
            return isinstance(value, str) or value is ...
    return False


def _assumption(node: ast.expr, reader: ExpressionReader) -> Expr:
    fact = unchecked(truth(reader.value(node)))
    if loads := loads_in(fact):
        raise Mistake(node, f"an `assert` is about sizes, and cannot read {loads[0].tensor.name}")
    return fact
