"""Expressions of the text, read into values."""

import ast
from collections.abc import Sequence
from difflib import get_close_matches
from functools import partial, reduce

from loopfold.adt import DType, Expr, Load, Refused, Tensor, fold
from loopfold.translators.text.arithmetic import (
    BUILTINS,
    FUNCTIONS,
    apply_function,
    apply_sign,
    checked_literal,
    short_circuit,
)
from loopfold.translators.text.local_variables import Locals
from loopfold.translators.text.python_integers import WeakInt, as_position
from loopfold.translators.text.scope import Alias, Array, Scope
from loopfold.translators.text.source import Mistake, blaming
from loopfold.translators.text.values import (
    Value,
    as_type,
    cases_of,
    choose,
    describe,
    dtype_of,
    truth,
)

_INSTEAD = {
    "float": "cast with f32(...) or f64(...)",
    "int": "cast with i32(...) or i64(...)",
    "len": "use the size's name from the signature",
    "pow": "write ** or power(...)",
    "sum": "write a loop",
    "empty": "it stands alone, as in T = empty(f32[N])",
}


class ExpressionReader:
    """Reads expressions against the names in sight."""

    def __init__(self, scope: Scope, local_variables: Locals) -> None:
        self._scope, self._locals = scope, local_variables

    def value(self, root: ast.expr) -> Value:
        """What an expression is worth."""

        def below(node: ast.expr) -> list[ast.expr]:
            with blaming(node):
                return self._operands(node)

        def combine(node: ast.expr, values: list[Value]) -> Value:
            with blaming(node):
                return self._combine(node, values)

        return fold(root, combine, below=below)  # type: ignore[arg-type]

    def integer(self, node: ast.expr, what: str, *, position: bool = False) -> Expr:
        """An expression that must be an integer, as an i64."""
        return _integer(node, self.value(node), what, position)

    def array(self, node: ast.expr) -> Array:
        """The tensor that a name stands for."""
        match node:
            case ast.Name(name) if isinstance(array := self._scope.names.get(name), Array):
                return array
            case ast.Name(name) if name in self._scope.names or name in self._locals.names:
                raise Mistake(node, f"{name} is a number, not a tensor")
            case ast.Name(name):
                raise Mistake(node, self._scope.unknown(name).refusal.reason)
            case ast.Attribute(attr="shape"):
                raise Mistake(node, "use the size's name from the signature in place of .shape")
        raise Mistake(node, "expected a tensor's name")

    def _operands(self, node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.Constant() | ast.Name():
                return []
            case ast.BinOp(left, _, right):
                return [left, right]
            case ast.UnaryOp(_, inner) | ast.Attribute(inner, "real" | "imag"):
                return [inner]
            case ast.BoolOp(_, operands):
                return operands
            case ast.Compare(left, _, rest):
                return [left, *rest]
            case ast.IfExp(cond, then, otherwise):
                return [cond, then, otherwise]
            case ast.Subscript():
                base, indices = _access(node)
                tensor = self.array(base).tensor
                if len(indices) != (rank := len(tensor.shape)):
                    needed = "1 index" if rank == 1 else f"{rank} indices"
                    raise Refused(f"{tensor.name} takes {needed}, not {len(indices)}")
                return indices
            case ast.Call(function, operands, keywords):
                if self._lazy_part(function) is None:
                    self._function_name(function)
                if keywords:
                    raise Mistake(keywords[0], "functions take their operands by position")
                return operands
            case ast.Slice():
                raise Refused("slices are not part of the text form: write a loop")
            case ast.Attribute(ast.Name("np" | "numpy" | "math"), "inf" | "nan" as name):
                raise Refused(f"write {name} bare")
        raise Refused(f"this kind of expression ({type(node).__name__}) is not in the text form")

    def _combine(self, node: ast.expr, values: Sequence[Value]) -> Value:
        match node:
            case ast.Constant(bool() | int() | float() | complex() as number):
                return checked_literal(number)
            case ast.Name(name):
                return self._named(name)
            case ast.BinOp(op=sign) | ast.UnaryOp(op=sign):
                return apply_sign(sign, values)
            case ast.Attribute(attr=name):
                return apply_function(name, values)
            case ast.BoolOp(op):
                return reduce(partial(short_circuit, type(op).__name__.lower()), values)
            case ast.Compare(ops=signs):
                links = (apply_sign(sign, values[n : n + 2]) for n, sign in enumerate(signs))
                return reduce(partial(short_circuit, "and"), links)
            case ast.IfExp():
                return choose(truth(values[0]), values[1], values[2])
            case ast.Subscript():
                base, indices = _access(node)
                return Load(self.array(base).tensor, tuple(map(_index, indices, values)))
            case ast.Call(ast.Name(name) as function) if part := self._lazy_part(function):
                if values:
                    raise Refused(f"{name} takes no operands")
                return self._scope.value_of(name, part)
            case ast.Call(function):
                return apply_function(self._function_name(function), values)
        raise Refused("expected a number: the text form has bools, ints, floats and complex ones")

    def _named(self, name: str) -> Value:
        match self._scope.names.get(name):
            case Alias(lazy=True):
                raise Refused(f"{name} is lazy: write {name}()")
            case Alias() as alias:
                return self._scope.value_of(name, alias)
            case Array(Tensor(shape=()) as tensor, writable=False):
                return Load(tensor)
            case Array(tensor):
                example = ", ".join("ijklmn"[: len(tensor.shape)]) or "()"
                raise Refused(f"{name} is a tensor: read one element, as in {name}[{example}]")
        if name in self._locals.names:
            return self._locals.read(name)
        if name in self._scope.constants:
            return self._scope.constants[name]
        raise self._scope.unknown(name)

    def _lazy_part(self, function: ast.expr) -> Alias | None:
        meaning = self._scope.names.get(function.id) if isinstance(function, ast.Name) else None
        return meaning if isinstance(meaning, Alias) and meaning.lazy else None

    def _function_name(self, function: ast.expr) -> str:
        match function:
            case ast.Attribute(ast.Name("ops"), name) if name in FUNCTIONS:
                return name
            case ast.Name(name) if name in self._scope.own_names:
                instead = f": write ops.{name}" if name in FUNCTIONS else ""
                raise Refused(f"{name} is one of this program's names, not a function{instead}")
            case ast.Name(name) if name in FUNCTIONS | BUILTINS:
                return name
            case ast.Name(name) if name in _INSTEAD:
                raise Refused(f"{name} cannot be called here: {_INSTEAD[name]}")
            case ast.Attribute(attr="conj" | "conjugate"):
                raise Refused("write conjugate(z): the text form has no methods and no modules")
            case ast.Attribute(ast.Name(module), name) if name in FUNCTIONS | BUILTINS:
                raise Refused(f"write {name}(...) without `{module}.`")
            case ast.Name(name) | ast.Attribute(attr=name):
                close = get_close_matches(name, sorted(FUNCTIONS), 1)
                hint = f": did you mean {close[0]}?" if close else ""
                raise Refused(f"there is no function named {name}{hint}")
        raise Refused("only a function's name can be called")


def listed(node: ast.expr) -> list[ast.expr]:
    """The items between a pair of square brackets."""
    return node.elts if isinstance(node, ast.Tuple) else [node]


def _access(node: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    """What is indexed and by what, where `A[i][j]` is `A[i, j]`."""
    indices: list[ast.expr] = []
    while isinstance(node, ast.Subscript):
        indices[:0] = listed(node.slice)
        node = node.value
    return node, indices


def _integer(node: ast.expr, value: Value, what: str, position: bool) -> Expr:
    if position and isinstance(value, WeakInt):
        return as_position(value.value)
    for case in cases_of(value):
        if dtype_of(case).kind not in "iu":
            raise Mistake(node, f"{what} must be an integer, and this is {describe(case)}")
    with blaming(node):
        return as_type(value, DType.I64)


def _index(node: ast.expr, value: Value) -> Expr:
    if type(value) is int and value < 0:
        raise Mistake(node, "an index is never negative: count back from the size, as in N - 1")
    return _integer(node, value, "an index", position=True)
