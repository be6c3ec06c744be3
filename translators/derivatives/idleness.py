"""Which values the result may not use.

Such a value has the adjoint 0, and must hand on nothing even where its slope is infinite or NaN. To
see to that takes time, which the values that are sure to be used are spared.
"""

from collections.abc import Container, Iterable, Sequence

from loopfold.adt import Call, Const, Expr, OpCall, Stmt, Store, Tensor, postorder
from loopfold.adt.nesting import statements_in
from loopfold.translators.analyses.accesses import Access, accesses, by_tensor, writes
from loopfold.translators.analyses.sites import Loop, Site
from loopfold.translators.derivatives.activity import upstream
from loopfold.translators.derivatives.nests import added_term

DROP_A_NAN = "where select fmax fmin copysign"
DROP_AN_OPERAND = f"{DROP_A_NAN} maximum minimum sign floor ceil trunc rint floor_divide"
_USE_ALL = ("matmul", "tensordot", "einsum", "dot", "cumsum")


def idle_tensors(
    body: Sequence[Stmt], of: Tensor, active: Container[Tensor], dropping: str
) -> set[Tensor]:
    """Those that may at some time hold a value that is dropped, overwritten or never read."""
    uses = accesses(*(Site(s, (place,), ()) for place, s in enumerate(body)))
    feeding = (use for use in uses if any(x in active for x in writes(use.site.statement)))
    groups = by_tensor(use for use in feeding if use.tensor in active)
    doubtful = [x for x, group in groups.items() if not _is_all_used(group, x is of)]
    choosing = _made_by(body, dropping.split())
    return upstream(body, [*doubtful, *(x for x in choosing if x in active)])


def _made_by(body: Iterable[Stmt], ops: Container[str]) -> list[Tensor]:
    def holds_one(store: Store) -> bool:
        nodes = (x for x in postorder(store.value) if isinstance(x, OpCall))
        return any(x.op in ops and x.dtype.kind == "f" for x in nodes)

    return [s.tensor for s in statements_in(body) if isinstance(s, Store) and holds_one(s)]


def _is_all_used(group: list[Access], is_result: bool) -> bool:
    """Whether a tensor's elements are each set once, or summed, and later all read."""
    stores = [use for use in group if use.writes]
    setting = [use for use in stores if added_term(use.site.statement) is None]
    if setting[1:] or (setting and not (setting[0] is stores[0] and _is_whole(setting[0]))):
        return False
    later = (use for use in group if not stores or use.site.path > stores[-1].site.path)
    return is_result or any(map(_is_whole, later))


def _is_whole(use: Access) -> bool:
    """Whether an access reaches every element, and if it is a store then just once."""
    own = use.frames[len(use.home.frames) if use.home else 0 :]
    loops: dict[Expr, object] = {frame.var: frame[1:] for frame in own if isinstance(frame, Loop)}
    if len(loops) < len(own):
        return False
    if isinstance(call := use.site.statement, Call):
        return not loops if use.writes else call.function in _USE_ALL
    pairs = [
        (i, n)
        for i, n in zip(use.indices or (), use.tensor.shape, strict=True)
        if n is not Const(1)
    ]
    ranges = (loops.pop(i, None) == (Const(0), size) for i, size in pairs)
    return all(ranges) and not (use.writes and loops)
