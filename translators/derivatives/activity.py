"""Which tensors need an adjoint: those that vary with an input and matter to the result."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product

from loopfold.adt import (
    OPERATORS,
    Call,
    Expr,
    Load,
    OpCall,
    Refused,
    Stmt,
    Store,
    Tensor,
    postorder,
)
from loopfold.adt.nesting import statements_in
from loopfold.translators.analyses.accesses import reads, writes


class NoDerivative(Refused):
    """A statement on the way to the result that cannot be differentiated."""

    def __init__(self, statement: Stmt, reason: str) -> None:
        super().__init__(reason)
        self.statement = statement


def is_inexact(value: Expr | Tensor) -> bool:
    """Whether a value can change a little, as integers and truths cannot."""
    return value.dtype.kind in "fc"


def smooth_operands(node: Expr) -> tuple[Expr, ...]:
    """The operands through which a small change may reach a node."""
    is_smooth = isinstance(node, OpCall) and is_inexact(node)
    return tuple(filter(is_inexact, node.children())) if is_smooth else ()


def active_tensors(body: Sequence[Stmt], of: Tensor, wrt: Iterable[Tensor]) -> set[Tensor]:
    """Those on a way from `wrt` to `of`, or NoDerivative if a way leads where we cannot follow."""
    leaves = stores_and_calls(body)
    varied = _reached(wrt, [(source, target) for target, source in _smooth_flows(leaves)])
    active = varied & upstream(body, [of])
    needed = _reached([of], [pair for s in leaves for pair in product(writes(s), reads(s))])
    for statement in leaves:
        if not active.isdisjoint(writes(statement)):
            _require_real(statement, active)
        if isinstance(statement, Store) and statement.tensor in needed:
            _require_no_bits(statement, varied)
    return active


def upstream(body: Sequence[Stmt], tensors: Iterable[Tensor]) -> set[Tensor]:
    """Some tensors, and those from which a small change may reach them."""
    return _reached(tensors, _smooth_flows(stores_and_calls(body)))


def stores_and_calls(body: Sequence[Stmt]) -> list[Store | Call]:
    """The statements that write, at any depth."""
    return [s for s in statements_in(body) if isinstance(s, Store | Call)]


def _smooth_flows(leaves: Iterable[Stmt]) -> list[tuple[Tensor, Tensor]]:
    """Each tensor of floats that is written, with each from which a small change may reach it."""
    return [(b, a) for s in leaves for b in writes(s) if is_inexact(b) for a in _smooth_sources(s)]


def _smooth_sources(statement: Stmt) -> list[Tensor]:
    if not isinstance(statement, Store):
        return list(filter(is_inexact, reads(statement)))
    nodes = postorder(statement.value, below=smooth_operands)
    return [node.tensor for node in nodes if isinstance(node, Load)]


def _reached(starts: Iterable[Tensor], edges: Iterable[tuple[Tensor, Tensor]]) -> set[Tensor]:
    after: dict[Tensor, list[Tensor]] = defaultdict(list)
    for source, target in edges:
        after[source].append(target)
    return set(postorder(*starts, below=after.__getitem__))


def _require_real(statement: Store | Call, active: set[Tensor]) -> None:
    if any(t.dtype.kind == "c" for t in (reads(statement) | writes(statement)) & active):
        raise NoDerivative(statement, "complex numbers have no derivative here")
    for node in varying(statement.value, active) if isinstance(statement, Store) else ():
        if node.dtype.kind == "c":
            raise NoDerivative(statement, "complex numbers have no derivative here")
        if isinstance(node, OpCall) and OPERATORS[node.op].pullback is None:
            raise NoDerivative(statement, f"{node.op} has no derivative")


def _require_no_bits(store: Store, varied: set[Tensor]) -> None:
    """Bits are integers, but can be made into a float again."""
    for node in postorder(store.value):
        if isinstance(node, OpCall) and node.op == "to_bits" and varying(node.args[0], varied):
            raise NoDerivative(store, "to_bits, which takes a float apart, has no derivative")


def varying(root: Expr, active: Iterable[Tensor]) -> list[Expr]:
    """The nodes through which an active tensor reaches an expression, operands first."""
    found: dict[Expr, None] = {}
    for node in postorder(root, below=smooth_operands):
        is_active = isinstance(node, Load) and node.tensor in active
        if is_active or any(operand in found for operand in smooth_operands(node)):
            found[node] = None
    return list(found)
