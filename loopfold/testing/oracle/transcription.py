"""A tree as Python in which every number is a NumPy scalar, so that no type is left to infer."""

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, assert_never

from loopfold.adt import (
    Alloc,
    Barrier,
    Call,
    Const,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Program,
    Stmt,
    Store,
    Tensor,
    Var,
    While,
)
from loopfold.testing.oracle.vocabulary import TYPES

_LAZY = {"select": "({1} if {0} else {2})", "and": "({} and {})", "or": "({} or {})"}
# On NumPy scalars these are the ufuncs of the same names, and ten times as quick.
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//"}
_SIGNS |= {"remainder": "%", "less": "<", "less_equal": "<=", "greater": ">", "equal": "=="}
_SIGNS |= {"greater_equal": ">=", "not_equal": "!="}
_LONGEST_PART = 120


class Transcription:
    """A Program as a `function`, whose body finds its `constants` among its globals.

    `overrides` gives some stores a function to call in place of their value's outermost operator.
    """

    def __init__(self, program: Program, overrides: Mapping[Store, Callable[..., Any]]) -> None:
        self.constants: dict[str, Any] = {}
        self._numbers, self._overrides = count(), overrides
        wrappers = {"in": "{}", "out": "Out[{}]", "inout": "InOut[{}]"}
        parameters = [
            f"{_name(param.tensor)}: {wrappers[param.mode].format(_annotation(param.tensor))}"
            for param in program.params
        ]
        if program.integers:
            parameters += ["*", *(f"{_name(var)}: int" for var in program.integers)]
        facts = [f"assert {_size(fact)}" for fact in program.assumes]
        body = [*_parsed(*facts), *self._block(program.body)]
        self.function: ast.FunctionDef = _compound(f"def f({', '.join(parameters)})", body)

    def _block(self, statements: Iterable[Stmt]) -> list[ast.stmt]:
        return [line for each in statements for line in self._statement(each)] or _parsed("pass")

    def _statement(self, statement: Stmt) -> list[ast.stmt]:
        match statement:
            case Store(tensor, indices, OpCall("unordered", (OpCall(_, operands),))) | Store(
                tensor, indices, OpCall(_, operands)
            ) if statement in self._overrides:
                parts, codes = self._expressions(*indices, *operands)
                function = self._constant(self._overrides[statement])
                value = f"{function}({', '.join(codes[len(indices) :])})"
                return parts + _parsed(f"{_element(tensor, codes[: len(indices)])} = {value}")
            case Store(tensor, indices, stored):
                parts, (*codes, value) = self._expressions(*indices, stored)
                return parts + _parsed(f"{_element(tensor, codes)} = {value}")
            case Map(var, start, stop, _, body):
                parts, bounds = self._expressions(start, stop)
                header = f"for {_name(var)} in range({', '.join(bounds)})"
                return [*parts, _compound(header, self._block(body))]
            case If(cond, then, otherwise):
                parts, (test,) = self._expressions(cond)
                branch = _compound(f"if {test}", self._block(then))
                branch.orelse = self._block(otherwise)
                return [*parts, branch]
            case While(cond, body):
                parts, (test,) = self._expressions(cond)
                return [
                    *parts,
                    _compound(f"while __goes_on__({test})", [*self._block(body), *parts]),
                ]
            case Alloc(tensor):
                parts, shape = self._expressions(*tensor.shape)
                tensor_type = f"{tensor.dtype}[{', '.join(shape) or '()'}]"
                return parts + _parsed(f"{_name(tensor)} = empty({tensor_type})")
            case Call(name, inputs, outputs, attrs):
                read, written = (", ".join(map(_name, group)) for group in (inputs, outputs))
                keywords = self._constant(dict(attrs))
                return _parsed(f"call({name!r}, [{read}], [{written}], **{keywords})")
            case Barrier():
                return []
        assert_never(statement)

    def _expressions(self, *roots: Expr) -> tuple[list[ast.stmt], list[str]]:
        """Lines that name the shared and the long parts, and then the code of each root."""
        nodes = list(_operands_first(roots, _operands))
        uses = Counter(map(id, [*roots, *(part for node in nodes for part in _operands(node))]))
        certain = set(map(id, _operands_first(roots, _eager_operands)))
        lines, codes = [], dict[int, str]()
        for node in nodes:
            if isinstance(node, Const):
                codes[id(node)] = self._constant(TYPES[node.dtype].dtype.type(node.value))
                continue
            code = _code(node, [codes[id(operand)] for operand in _operands(node)])
            if _operands(node) and (uses[id(node)] > 1 or len(code) > _LONGEST_PART):
                name, is_certain = f"_{next(self._numbers)}", id(node) in certain
                lines.append(f"{name} = {code if is_certain else f'lazy(lambda: {code})'}")
                code = name if is_certain else f"{name}()"
            codes[id(node)] = code
        return _parsed(*lines), [codes[id(root)] for root in roots]

    def _constant(self, value: Any) -> str:
        name = f"_{next(self._numbers)}"
        self.constants[name] = value
        return name


def _code(node: Var | Load | OpCall, operands: Sequence[str]) -> str:
    if isinstance(node, Var):
        return _name(node)
    if isinstance(node, Load):
        return _element(node.tensor, operands)
    if node.op in _LAZY:
        return _LAZY[node.op].format(*operands)
    if node.op in _SIGNS:
        return f"({operands[0]} {_SIGNS[node.op]} {operands[1]})"
    return f"ops.{node.op}({', '.join(operands)})"


def _size(size: Expr) -> str:
    """An expression of the signature, with its constants spelled out for error messages."""
    if isinstance(size, Const):
        return repr(size.value) if size.dtype == "i64" else f"{size.dtype}({size.value!r})"
    return _code(size, [_size(operand) for operand in _operands(size)])


def _annotation(tensor: Tensor) -> str:
    dense = f"{tensor.dtype}[{', '.join(map(_size, tensor.shape)) or '()'}]"
    return f"Strided[{dense}, {', '.join(map(_size, tensor.strides))}]" if tensor.strides else dense


def _element(tensor: Tensor, indices: Sequence[str]) -> str:
    return f"{_name(tensor)}[{', '.join(indices) or '()'}]"


def _name(named: Tensor | Var) -> str:
    if not named.name.isidentifier():
        raise ValueError(f"{named.name!r} is not a name that Python takes")
    return named.name


def _operands(node: Expr) -> Sequence[Expr]:
    return node.args if isinstance(node, OpCall) else node.indices if isinstance(node, Load) else ()


def _eager_operands(node: Expr) -> Sequence[Expr]:
    return node.args[:1] if isinstance(node, OpCall) and node.op in _LAZY else _operands(node)


def _operands_first(
    roots: Sequence[Expr], operands: Callable[[Expr], Sequence[Expr]]
) -> Iterator[Expr]:
    entered: set[int] = set()
    pending = [(root, False) for root in roots]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            yield node
        elif id(node) not in entered:
            entered.add(id(node))
            pending += [(node, True), *((operand, False) for operand in operands(node))]


def _parsed(*lines: str) -> list[ast.stmt]:
    return ast.parse("\n".join(lines)).body


def _compound(header: str, body: list[ast.stmt]) -> Any:
    statement: Any = _parsed(f"{header}: pass")[0]
    statement.body = body
    return statement
