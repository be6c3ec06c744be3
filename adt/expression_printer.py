"""Expressions as Python, with shared and deep parts named on lines of their own."""

import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from loopfold.adt.dtypes import DType
from loopfold.adt.expressions import Const, Expr, Load, OpCall, Tensor, Var
from loopfold.adt.operators import CASTS, OPERATORS
from loopfold.adt.tree import postorder

_LEVELS = ("if", "or", "and", "not", "< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* / // %")
_PRECEDENCE = {symbol: level for level, row in enumerate(_LEVELS) for symbol in row.split()}
_COMPARISON, _UNARY, _ATOM = _PRECEDENCE["<"], len(_LEVELS), len(_LEVELS) + 1
# What Python's own integers compute as NumPy's do. The rest need a NumPy operand or a call.
_SAME_IN_PYTHON = frozenset(["+", "-", "*", "//", "%", "<", "<=", ">", ">=", "==", "!="])
_LONGEST_PART = 72
_LONGEST_REPEATED_INDEX = 48
FARTHEST_REACH = 2**40


@dataclass(frozen=True, slots=True)
class _Text:
    code: str
    precedence: int = _ATOM
    weak: bool = False
    """Whether Python would give a plain int or bool here, and not a NumPy scalar."""
    reach: int = 1

    def at(self, precedence: int) -> str:
        return self.code if self.precedence >= precedence else f"({self.code})"


def reach(op: str, operands: Sequence[int]) -> int:
    """How large an integer operation's result gets from its constants, a variable counting as 1.

    Python's ints never wrap, so past `FARTHEST_REACH` they cannot stand for an i64.
    """
    match op, operands:
        case "add" | "subtract", [a, b]:
            return a + b
        case "multiply", [a, b]:
            return a * b
        case "left_shift", [a, b]:
            return a << min(b, 64)
        case "power", [a, b]:
            return int(max(a, 2) ** min(b, 64))
        case "floor_divide" | "right_shift", [a, _]:
            return a
        case "remainder", [_, b]:
            return b
        case "bitwise_and", [a, b]:
            return min(a, b)
    return max(operands)


def literal(constant: Const) -> str:
    """The shortest Python literal that converts to the constant."""
    value = constant.value
    if not isinstance(value, float):
        return repr(value)
    if math.isnan(value):
        return "nan" if math.copysign(1.0, value) > 0 else "-nan"
    short = float(str(constant.dtype.numpy.type(value)))
    # Python reads a literal as f64 first, and rounding twice can land on a neighbour.
    with np.errstate(over="ignore"):
        return repr(short if np.array(short, constant.dtype.numpy).item() == value else value)


class ExpressionPrinter:
    """The text of one statement's expressions.

    `definitions` holds the `_0 = ...` lines to put before the statement. With no `numbers` to name
    parts by, everything is written in place.
    """

    def __init__(
        self,
        roots: Sequence[Expr],
        numbers: Iterator[int] | None = None,
        scalars: Container[Tensor] = (),
        taken: Container[str] = (),
    ) -> None:
        self.definitions: list[str] = []
        self._scalars, self._taken = scalars, taken
        self._texts: dict[Expr, _Text] = {}
        nodes = list(postorder(*roots))
        uses = Counter([*roots, *(child for node in nodes for child in node.children())])
        unconditional = set(postorder(*roots, below=_always_evaluated))
        for node in nodes:
            text = self._compose(node)
            if numbers is not None and _deserves_name(node, text, uses[node], node in roots):
                text = self._define(f"_{next(numbers)}", text, node in unconditional)
            self._texts[node] = text

    def code(self, node: Expr) -> str:
        """The expression where the context fixes its type, as a store's tensor does."""
        return literal(node) if isinstance(node, Const) else self._texts[node].code

    def element(self, tensor: Tensor, indices: Sequence[Expr]) -> str:
        """`tensor[indices]`."""
        # A negative index may sit where it is never reached. `A[-1]` would say something else.
        texts = (
            _typed(i).code if isinstance(i, Const) and i.value < 0 else self.code(i)
            for i in indices
        )
        return f"{tensor.name}[{', '.join(texts) or '()'}]"

    def _define(self, name: str, text: _Text, unconditional: bool) -> _Text:
        if unconditional:
            self.definitions.append(f"{name} = {text.code}")
            return replace(text, code=name, precedence=_ATOM)
        # No load may leave its guard, so this part waits until it is asked for.
        self.definitions.append(f"{name} = lazy(lambda: {text.code})")
        return replace(text, code=f"{name}()", precedence=_ATOM)

    def _compose(self, node: Expr) -> _Text:
        match node:
            case Const(_, DType.I64 | DType.BOOL):
                return _bare(node)
            case Const():
                return _typed(node)
            case Var(name):
                return _Text(name, weak=True)
            case Load(tensor, indices):
                bare = tensor in self._scalars and not indices
                return _Text(tensor.name if bare else self.element(tensor, indices))
            case OpCall():
                return self._operation(node)

    def _operation(self, node: OpCall) -> _Text:
        symbol, operands = OPERATORS[node.op].symbol, self._operands(node)
        weak = all(operand.weak for operand in operands)
        if symbol == "if":
            cond, then, otherwise = operands
            if node.dtype == DType.I64 and then.weak != otherwise.weak:
                then, otherwise = _as_i64(then), _as_i64(otherwise)
            code = f"{then.at(1)} if {cond.at(1)} else {otherwise.code}"
            return _Text(code, 0, then.weak or otherwise.weak, max(then.reach, otherwise.reach))
        if symbol == "not":
            return _Text(f"not {operands[0].at(_PRECEDENCE[symbol])}", _PRECEDENCE[symbol], True)
        if symbol in ("and", "or"):
            weak = any(operand.weak for operand in operands)
        elif weak and (symbol not in _SAME_IN_PYTHON or node.args[0].dtype != DType.I64):
            symbol = None
        if symbol is None:
            function = f"ops.{node.op}" if node.op in self._taken else node.op
            return _Text(f"{function}({', '.join(operand.code for operand in operands)})")
        farthest = 1
        if weak and node.dtype == DType.I64:
            farthest = reach(node.op, [operand.reach for operand in operands])
        # Python would work out two literals, and would not wrap a large result.
        literals = all(isinstance(arg, Const) and arg.dtype == DType.I64 for arg in node.args)
        if literals or farthest > FARTHEST_REACH:
            operands[0], weak = _as_i64(operands[0]), False
        if len(operands) == 1:
            return _Text(f"{symbol}{operands[0].at(_ATOM)}", _UNARY, weak, farthest)
        level = _PRECEDENCE[symbol]
        left = operands[0].at(level + (level == _COMPARISON))
        return _Text(f"{left} {symbol} {operands[1].at(level + 1)}", level, weak, farthest)

    def _operands(self, node: OpCall) -> list[_Text]:
        """The operands, with a constant bare only where its neighbour gives it its type."""
        texts = [self._texts[arg] for arg in node.args]
        match node:
            case OpCall(op, (Const() as only,)) if op in CASTS or OPERATORS[op].symbol:
                return [_typed(only)]  # `f32(1)` and `-1` would read back as constants.
            case OpCall("select", _):
                return texts
        first = 1 if node.op == "where" else 0
        if any(not isinstance(arg, Const) for arg in node.args[first:]):
            return [
                _bare(arg) if isinstance(arg, Const) else text
                for arg, text in zip(node.args, texts, strict=True)
            ]
        return texts


def _bare(constant: Const) -> _Text:
    code = literal(constant)
    size = abs(constant.value) if isinstance(constant.value, int) else 1
    return _Text(code, _UNARY if code.startswith("-") else _ATOM, weak=True, reach=size)


def _as_i64(text: _Text) -> _Text:
    return _Text(f"i64({text.code})") if text.weak else text


def _typed(constant: Const) -> _Text:
    return _Text(f"{constant.dtype}({literal(constant)})")


def _always_evaluated(node: Expr) -> Sequence[Expr]:
    lazy = isinstance(node, OpCall) and OPERATORS[node.op].lazy
    return node.children()[:1] if lazy else node.children()


def _deserves_name(node: Expr, text: _Text, uses: int, is_root: bool) -> bool:
    if isinstance(node, Const | Var):
        return False
    if uses == 1:
        return len(text.code) > _LONGEST_PART and not is_root
    reads_well_twice = text.weak or isinstance(node, Load)
    return not reads_well_twice or len(text.code) > _LONGEST_REPEATED_INDEX
