"""Expressions as C++, with NumPy's results.

Every operator is total and every load is in range unless it is guarded, so a shared or deep part
may be given a name and computed early.
"""

import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple, assert_never

import numpy as np

from loopfold.adt import OPERATORS, Const, DType, Expr, Load, OpCall, Tensor, Var, postorder
from loopfold.adt.intervals import moderate_parts
from loopfold.adt.operators import CASTS, COMPARISONS
from loopfold.backends.c_names import math_function
from loopfold.backends.cuda.names import Identifiers
from loopfold.translators.lowering.gpu.vector_accesses import offset_of
from loopfold.translators.lowering.lazy_branches import as_guarded_load

# How tightly C++ binds, tightest first.
ATOM, UNARY, PRODUCT, SUM, COMPARISON, OTHER = range(6)
_LONGEST_PART = 72

_ARITHMETIC = {"add": SUM, "subtract": SUM, "multiply": PRODUCT, "divide": PRODUCT}
_ON_BOOLS = {
    **dict.fromkeys(["and", "logical_and", "bitwise_and", "multiply", "minimum"], "&&"),
    **dict.fromkeys(["or", "logical_or", "bitwise_or", "add", "maximum"], "||"),
    **dict.fromkeys(["logical_xor", "bitwise_xor"], "!="),
}
_BITS = {
    DType.F32: "__float_as_int",
    DType.F64: "__double_as_longlong",
    DType.I32: "__int_as_float",
    DType.I64: "__longlong_as_double",
}


class Code(NamedTuple):
    """Some C++, and how tightly it binds."""

    text: str
    level: int = ATOM

    def at(self, level: int) -> str:
        """The text as an operand that must bind at least so tightly."""
        return self.text if self.level <= level else f"({self.text})"


class ExpressionWriter:
    """Writes the expressions of one kernel."""

    def __init__(
        self, names: Identifiers, scalars: Container[Tensor], owned: Mapping[Tensor, int]
    ) -> None:
        self._names, self._scalars, self._owned = names, scalars, owned
        self._numbers: Iterator[int] = count()
        self._offsets: dict[Load, Expr] = {}
        self._in_range: set[Expr] = set()

    def write(
        self, roots: Sequence[Expr], targets: Sequence[Load] = ()
    ) -> tuple[list[str], list[Code]]:
        """The definitions that some expressions need, then their code and that of some elements."""
        every = [*roots, *(part for target in targets for part in self._operands(target))]
        nodes = list(postorder(*every, below=self._operands))
        uses = Counter([*every, *(part for node in nodes for part in self._operands(node))])
        definitions: list[str] = []
        codes: dict[Expr, Code] = {}
        # C++'s signed operators must not wrap.
        fitting = moderate_parts(nodes, {})
        for node in nodes:
            parts = self._operands(node)
            fits = node in fitting or node in self._in_range
            code = self._code(node, [codes[part] for part in parts], fits)
            long = len(code.text) > _LONGEST_PART and node not in roots
            if parts and (long or (uses[node] > 1 and len(code.text) > 12)):
                name = f"_{next(self._numbers)}"
                definitions.append(f"const {node.dtype} {name} = {code.text};")
                code = Code(name)
            codes[node] = code
        elements = [self._element(t, [codes[part] for part in self._operands(t)]) for t in targets]
        return definitions, [*(codes[root] for root in roots), *elements]

    def _operands(self, node: Expr) -> tuple[Expr, ...]:
        if guarded := as_guarded_load(node):
            return guarded[0], *self._operands(guarded[1])
        if not isinstance(node, Load):
            return node.children()
        if node.tensor in self._scalars:
            return ()
        if node not in self._offsets:
            indices = node.indices[self._owned.get(node.tensor, 0) :]
            offset = self._offsets[node] = offset_of(node.tensor, indices)
            # The offset of an element cannot overflow, however large its sizes might be.
            if moderate_parts(indices, {}).issuperset(postorder(*indices, below=_index_operands)):
                self._in_range.update(postorder(offset, below=_index_operands))
        return (self._offsets[node],)

    def _element(self, load: Load, offset: Sequence[Code]) -> Code:
        return Code(self._names.of(load.tensor) + "".join(f"[{code.text}]" for code in offset))

    def _code(self, node: Expr, parts: Sequence[Code], fits: bool) -> Code:
        if guarded := as_guarded_load(node):
            return _choice(parts[0], self._element(guarded[1], parts[1:]), literal(guarded[2]))
        match node:
            case Const():
                return literal(node)
            case Var():
                return Code(self._names.of(node))
            case Load():
                return self._element(node, parts)
            case OpCall():
                return operation(node, parts, fits=fits)
        assert_never(node)


def _index_operands(node: Expr) -> tuple[Expr, ...]:
    return node.args if isinstance(node, OpCall) and node.dtype is DType.I64 else ()


def literal(constant: Const) -> Code:
    """A constant. A small i64 is an `int`, which converts wherever it is used."""
    value, dtype = constant.value, constant.dtype
    if dtype is DType.BOOL:
        return Code("true" if value else "false")
    if dtype.kind != "f":
        digits = "-9223372036854775807LL - 1" if value == -(2**63) else str(value)
        if dtype is DType.I64 and abs(value) < 2**31:
            return Code(digits, UNARY if value < 0 else ATOM)
        return Code(f"{dtype}({digits}{'ULL' * (dtype is DType.U64)})")
    if not math.isfinite(value):
        text = f"lf::{abs(value)}<{dtype}>()"
    elif dtype is DType.F32:  # `str` would follow np.set_printoptions, which can drop digits.
        text = f"{float(np.format_float_scientific(np.float32(abs(value))))!r}f"
    else:
        text = repr(abs(value))
    return Code(f"-{text}", UNARY) if math.copysign(1, value) < 0 else Code(text)


def operation(call: OpCall, parts: Sequence[Code], *, fits: bool = False) -> Code:
    """An operator over its operands' code. With `fits`, it is known not to overflow."""
    op, dtype, a, b = call.op, call.args[-1].dtype, parts[0], parts[-1]
    symbol, listed = OPERATORS[op].symbol, ", ".join(part.text for part in parts)
    if op in ("where", "select"):
        chosen = _choice(*parts)
        return Code(f"i64({chosen.text})") if dtype is DType.I64 else chosen
    if op in CASTS:
        # Through a wider integer, a float that does not fit wraps as it does on a CPU.
        narrows = dtype.kind == "f" and call.dtype.kind in "iu" and call.dtype.itemsize < 4
        return Code(f"{op}(i32({listed}))" if narrows else f"{op}({listed})")
    if op in ("ordered", "unordered", "libm"):
        return a
    if op in COMPARISONS:
        return Code(f"{a.at(SUM)} {symbol} {b.at(SUM)}", COMPARISON)
    if op in ("to_bits", "from_bits"):
        return Code(f"{_BITS[dtype]}({listed})")
    if dtype is DType.BOOL:
        if op in _ON_BOOLS:
            level = SUM if _ON_BOOLS[op] == "!=" else COMPARISON
            return Code(f"{a.at(level)} {_ON_BOOLS[op]} {b.at(level)}", OTHER)
        return a if op == "absolute" else Code(f"!{a.at(ATOM)}", UNARY)
    # Two literals would be added as `int`.
    if dtype.kind == "f" or (fits and not all(isinstance(arg, Const) for arg in call.args)):
        if level := _ARITHMETIC.get(op, 0):
            return Code(f"{a.at(level)} {symbol} {b.at(level - 1)}", level)
        if op == "negative":
            return Code(f"-{a.at(ATOM)}", UNARY)
    if dtype.kind == "f" and op not in ("maximum", "minimum"):
        return Code(f"{math_function(op, dtype)}({listed})")

    def typed(text: str) -> Code:
        """C++ widens what is narrower than an `int`, and a small literal is one."""
        keeps_type = dtype.itemsize >= 4 and not isinstance(call.args[0], Const)
        return Code(text, OTHER) if keeps_type else Code(f"{dtype}({text})")

    match op, call.args[-1]:
        case "floor_divide", Const(int(n)) if n > 0 and n.bit_count() == 1:
            return typed(f"{a.at(UNARY)} >> {n.bit_length() - 1}")
        case "remainder", Const(int(n)) if n > 0 and n.bit_count() == 1:
            return typed(f"{a.at(UNARY)} & {n - 1}")
        case "bitwise_and" | "bitwise_or" | "bitwise_xor", _:
            return typed(f"{a.at(UNARY)} {symbol} {b.at(UNARY)}")
        case "invert", _:
            return Code(f"{dtype}(~{a.at(ATOM)})")
    return Code(f"lf::{op}<{dtype}>({listed})")


def _choice(cond: Code, then: Code, otherwise: Code) -> Code:
    arms = f"{then.at(COMPARISON)} : {otherwise.at(COMPARISON)}"
    return Code(f"{cond.at(COMPARISON)} ? {arms}", OTHER)
