"""Expressions as Python, with shared and deep parts named on lines of their own."""

import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import assert_never

import numpy as np

from loopfold.adt.dtypes import DType
from loopfold.adt.expressions import Const, Expr, Load, OpCall, Tensor, Var
from loopfold.adt.intervals import POLYNOMIAL, USUAL_SIZE, Interval, Known, exact_result
from loopfold.adt.operators import CASTS, OPERATORS
from loopfold.adt.tree import postorder

_LEVELS = ("if", "or", "and", "not", "< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* / // %")
_PRECEDENCE = {symbol: level for level, row in enumerate(_LEVELS) for symbol in row.split()}
_COMPARISON, _UNARY, _ATOM = _PRECEDENCE["<"], len(_LEVELS), len(_LEVELS) + 1
# What Python's own integers compute as NumPy's do. The rest need a NumPy operand or a call.
_SAME_IN_PYTHON = frozenset(["+", "-", "*", "//", "%", "<", "<=", ">", ">=", "==", "!="])
_LONGEST_PART = 72
_LONGEST_REPEATED_INDEX = 48


@dataclass(frozen=True, slots=True)
class _Text:
    code: str
    precedence: int = _ATOM
    weak: bool = False
    """Whether Python would give a plain int or bool here, and not a NumPy scalar."""
    interval: Interval = USUAL_SIZE
    """What that int may be."""

    def at(self, precedence: int) -> str:
        return self.code if self.precedence >= precedence else f"({self.code})"


def literal(constant: Const) -> str:
    """The shortest Python literal that converts to the constant."""
    value = constant.value
    if isinstance(value, complex):  # Python has none for most, such as those with a -0.0.
        parts = (literal(Const(part, constant.dtype.real)) for part in (value.real, value.imag))
        return f"{constant.dtype}({', '.join(parts)})"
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
        loops: Known = MappingProxyType({}),
    ) -> None:
        self.definitions: list[str] = []
        self._scalars, self._taken, self._loops = scalars, taken, loops
        self._texts: dict[Expr, _Text] = {}
        self._positions: dict[Expr, _Text] = {}
        nodes = list(postorder(*roots))
        uses = Counter([*roots, *(child for node in nodes for child in node.children())])
        unconditional = set(postorder(*roots, below=always_evaluated))
        for node in nodes:
            text = self._compose(node)
            if isinstance(node, OpCall) and node.op in POLYNOMIAL and not text.weak:
                self._note_position(node)
            plainest = self._positions.get(node, text)
            if numbers is not None and _deserves_name(node, plainest, uses[node], node in roots):
                text = self._define(f"_{next(numbers)}", text, node in unconditional)
                self._positions.pop(node, None)
            self._texts[node] = text

    def code(self, node: Expr) -> str:
        """The expression where the context fixes its type, as a store's tensor does."""
        return literal(node) if isinstance(node, Const) else self._texts[node].code

    def position(self, node: Expr) -> str:
        """The expression as an index, a size or a loop's end, which no call lets reach 2**63."""
        return self._positions[node].code if node in self._positions else self.code(node)

    def _note_position(self, node: OpCall) -> None:
        operands = [self._positions.get(arg, self._texts[arg]) for arg in node.args]
        if all(text.weak for text in operands) and not _on_literals(node) and node.dtype == "i64":
            self._positions[node] = replace(_infix(node.op, operands), weak=True)

    def element(self, tensor: Tensor, indices: Sequence[Expr]) -> str:
        """`tensor[indices]`."""
        # A negative index may sit where it is never reached. `A[-1]` would say something else.
        texts = (
            _typed(i).code if isinstance(i, Const) and i.value < 0 else self.position(i)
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
                return _Text(name, weak=True, interval=self._loops.get(node, USUAL_SIZE))
            case Load(tensor, indices):
                bare = tensor in self._scalars and not indices
                return _Text(tensor.name if bare else self.element(tensor, indices))
            case OpCall():
                return self._operation(node)
        assert_never(node)

    def _operation(self, node: OpCall) -> _Text:
        symbol, operands = OPERATORS[node.op].symbol, self._operands(node)
        weak = all(operand.weak for operand in operands)
        if symbol == "if":
            cond, then, otherwise = operands
            if node.dtype == DType.I64 and then.weak != otherwise.weak:
                then, otherwise = _as_i64(then), _as_i64(otherwise)
            code = f"{then.at(1)} if {cond.at(1)} else {otherwise.code}"
            either = exact_result("select", [text.interval for text in operands])
            return _Text(code, 0, then.weak or otherwise.weak, either or USUAL_SIZE)
        if symbol == "not":
            return _Text(f"not {operands[0].at(_PRECEDENCE[symbol])}", _PRECEDENCE[symbol], True)
        if symbol in ("and", "or"):
            weak = any(operand.weak for operand in operands)
        elif weak and (symbol not in _SAME_IN_PYTHON or node.args[0].dtype != DType.I64):
            symbol = None
        if symbol is None:
            function = f"ops.{node.op}" if node.op in self._taken else node.op
            return _Text(f"{function}({', '.join(operand.code for operand in operands)})")
        exact = exact_result(node.op, [text.interval for text in operands]) if weak else None
        # Python would work out two literals, and would not wrap a large result.
        if _on_literals(node) or (exact and not exact.fits(DType.I64)):
            operands[0], weak = _as_i64(operands[0]), False
        return replace(_infix(node.op, operands), weak=weak, interval=exact or USUAL_SIZE)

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


def _infix(op: str, operands: Sequence[_Text]) -> _Text:
    symbol = str(OPERATORS[op].symbol)
    if len(operands) == 1:
        return _Text(f"{symbol}{operands[0].at(_ATOM)}", _UNARY)
    level = _PRECEDENCE[symbol]
    left = operands[0].at(level + (level == _COMPARISON))
    return _Text(f"{left} {symbol} {operands[1].at(level + 1)}", level)


def _on_literals(node: OpCall) -> bool:
    return all(isinstance(arg, Const) and arg.dtype == DType.I64 for arg in node.args)


def _bare(constant: Const) -> _Text:
    if constant.dtype.kind == "c":
        return _typed(constant)
    code, whole = literal(constant), constant.value if isinstance(constant.value, int) else 0
    return _Text(code, _UNARY if code.startswith("-") else _ATOM, True, Interval(whole, whole))


def _as_i64(text: _Text) -> _Text:
    return _Text(f"i64({text.code})") if text.weak else text


def _typed(constant: Const) -> _Text:
    code = literal(constant)
    return _Text(code if constant.dtype.kind == "c" else f"{constant.dtype}({code})")


def always_evaluated(node: Expr) -> Sequence[Expr]:
    """A node's operands, but for the arms of a lazy operator."""
    lazy = isinstance(node, OpCall) and OPERATORS[node.op].lazy
    return node.children()[:1] if lazy else node.children()


def _deserves_name(node: Expr, text: _Text, uses: int, is_root: bool) -> bool:
    if isinstance(node, Const | Var):
        return False
    if uses == 1:
        return len(text.code) > _LONGEST_PART and not is_root
    reads_well_twice = text.weak or isinstance(node, Load)
    return not reads_well_twice or len(text.code) > _LONGEST_REPEATED_INDEX
