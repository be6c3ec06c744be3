"""An expression as its parts: two floats for a complex number, the bits of an f16, or itself."""

from collections.abc import Callable, Sequence
from typing import assert_never

from loopfold.adt import Const, DType, Expr, Load, OpCall, Var, cast, postorder
from loopfold.adt.operators import CASTS
from loopfold.adt.scalar_functions import to_bits
from loopfold.translators.lowering.elementary.notation import Term, call, where
from loopfold.translators.lowering.machine_types.complex_numbers import DEFINITIONS, Complex
from loopfold.translators.lowering.machine_types.half_precision import narrowed, widened

Parts = tuple[Expr, ...]


def is_emulated(dtype: DType) -> bool:
    """Whether a type is computed in terms of others."""
    return dtype.stored is not dtype


def parts_of(root: Expr, stored: Callable[[Load], Parts], has_half: bool) -> Parts:
    """The parts of an expression, given where those of each element are `stored`."""
    found: dict[Expr, Parts] = {}
    node: Expr
    for node in postorder(root):
        operands = [found[child] for child in node.children()]
        match node:
            case Const(value, DType.F16):
                found[node] = (Const(to_bits(node.dtype.numpy.type(value)), DType.I16),)
            case Const(value, dtype) if dtype.kind == "c":
                found[node] = Const(value.real, dtype.real), Const(value.imag, dtype.real)
            case Const() | Var():
                found[node] = (node,)
            case Load(tensor):
                found[node] = stored(Load(tensor, tuple(index for (index,) in operands)))
            case OpCall():
                found[node] = _operation(node, operands, has_half)
            case _:
                assert_never(node)
    return found[root]


def _operation(node: OpCall, operands: Sequence[Parts], has_half: bool) -> Parts:
    op, given = node.op, node.args[-1].dtype
    if not (is_emulated(given) or is_emulated(node.dtype)):
        return (OpCall(op, tuple(operand for (operand,) in operands)),)
    match op, operands:
        case "where" | "select", [(condition,), then, otherwise]:
            return tuple(
                OpCall(op, (condition, *arms)) for arms in zip(then, otherwise, strict=True)
            )
        case "ordered" | "unordered" | "to_bits" | "from_bits" | "from_parts", _:
            return tuple(part for parts in operands for part in parts)
    if given.kind == "c" and op in DEFINITIONS:
        result = DEFINITIONS[op](*(Complex(*map(Term, parts)) for parts in operands))
        return tuple(part.expr for part in (result if isinstance(result, Complex) else [result]))
    terms = [Term(part) for parts in operands for part in parts]
    numbers = [widened(term, has_half) for term in terms] if given is DType.F16 else terms
    if node.dtype.kind == "c":  # It is a cast.
        x, y, *_ = (*(number.expr for number in numbers), Const(0, node.dtype.real))
        return _converted(x, node.dtype.real), _converted(y, node.dtype.real)
    if op in ("maximum", "minimum"):  # Of two zeros, NumPy's loop for f16 keeps the first.
        a, b = numbers
        return (where((a >= b if op == "maximum" else a <= b) | a.differs_from(a), *terms).expr,)
    if node.dtype is DType.F16:
        return (narrowed(numbers[0] if op in CASTS else call(op, *numbers), has_half).expr,)
    return (cast(numbers[0].expr, node.dtype) if op in CASTS else call(op, *numbers).expr,)


def _converted(number: Expr, dtype: DType) -> Expr:
    """A cast that leaves a constant a constant, so that a power can see its exponent."""
    if isinstance(number, Const) and Const(number.value, dtype).value == number.value:
        return Const(number.value, dtype)
    return cast(number, dtype)
