"""Finding the values whose last bit shows, because they are later rounded to a whole number.

`log(1000.0) / log(10.0)` is just under 3 with one logarithm and just over with another.
"""

from collections import defaultdict

from loopfold.adt import Body, Call, Expr, Load, OpCall, Program, Store, Tensor, postorder
from loopfold.adt.operators import CASTS
from loopfold.translators.lowering.elementary import EXPANDED

_ROUNDINGS = ("floor", "ceil", "trunc", "rint", "floor_divide", "remainder", "fmod")
_ROUNDING_CALLS = (
    *("round", "around", "fix", "divmod", "modf", "astype"),
    *("digitize", "searchsorted", "histogram", "histogram2d"),
)


def is_by_libm(node: object) -> bool:
    """Whether a node is an elementary function that asks for the C library's bits, not NumPy's."""
    match node:
        case OpCall(op, (OpCall("libm"), *_)):
            return op in EXPANDED
    return False


def later_rounded(program: Program | Body) -> frozenset[Expr]:
    """Every expression from which some rounded value is computed, through tensors too."""
    sources: dict[Tensor, list[Expr | Tensor]] = defaultdict(list)
    roundings: list[Expr | Tensor] = []
    for node in postorder(program):
        match node:
            case Store(tensor, _, value):
                sources[tensor].append(value)
            case Call(function, inputs, outputs):
                for tensor in outputs:
                    sources[tensor] += inputs
                roundings += inputs if function in (*_ROUNDINGS, *_ROUNDING_CALLS) else ()
            case OpCall(op, args) if args[0].dtype.kind == "f":
                if op in _ROUNDINGS or (op in CASTS and node.dtype.kind in "iu"):
                    roundings += args

    def made_of(node: Expr | Tensor) -> list[Expr | Tensor]:
        match node:
            case Tensor():
                return sources[node]
            case Load(tensor):
                return [tensor]
        return list(node.children())

    return frozenset(postorder(*roundings, below=made_of))
