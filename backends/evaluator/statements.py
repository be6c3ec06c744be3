"""Running a plan: a loop adds axes to the lanes or repeats its body, and an If masks them."""

from math import prod
from typing import assert_never

from loopfold.adt import Call, Const, OpCall, Store, Var
from loopfold.backends.calls import run_call
from loopfold.backends.evaluator.affine import Affine, is_index
from loopfold.backends.evaluator.box_cutting import pieces
from loopfold.backends.evaluator.expressions import evaluate, operate
from loopfold.backends.evaluator.lanes import Lanes, Value, is_array
from loopfold.backends.evaluator.memory import allocate, largest
from loopfold.backends.evaluator.plan import Block, Branch, Repeat, Step, Sweep, breadth_of
from loopfold.backends.evaluator.stores import run_store

_MOST_AXES = 24  # NumPy's arrays have at most 64, and some of its functions take only 32.
# The bounds of the loop that is being entered. No program can have these names.
_START, _STOP = Var("<start>"), Var("<stop>")


def run_block(block: Block, lanes: Lanes) -> None:
    """Run a statement list in every active lane."""
    if block.temporaries and _is_too_large(block, lanes):
        for half in lanes.halves():
            run_block(block, half)
        return
    tensors = lanes.machine.tensors
    for action, opens, closes in block.steps:
        for tensor in opens:
            lanes = allocate(tensor, evaluate(tensor.shape, lanes), lanes)
        match action:
            case Store():
                run_store(action, lanes)
            case Sweep():
                _run_sweep(action, lanes)
            case Branch():
                _run_branch(action, lanes)
            case Repeat():
                _run_repeat(action, lanes)
            case Call(_, inputs, outputs):
                given, filled = ([tensors[t].array for t in group] for group in (inputs, outputs))
                run_call(action, given, filled, lanes.machine.xp)
                del given, filled
            case _:
                assert_never(action)
        for tensor in closes:
            del tensors[tensor]


def _is_too_large(block: Block, lanes: Lanes) -> bool:
    """Whether there are too many lanes to give each its own temporaries."""
    volume, limit = lanes.volume, lanes.machine.limits.private
    sizes = (prod(largest(n, lanes) for n in evaluate(t.shape, lanes)) for t in block.temporaries)
    return volume > 1 and (volume > limit or volume * max(sizes) > limit)


def _run_branch(branch: Branch, lanes: Lanes) -> None:
    for (cond,), piece in pieces((branch.cond,), lanes, breadth_of(branch)):
        for chunk in [piece] if isinstance(cond, Const) else piece.chunks():
            (holds,) = evaluate((cond,), chunk)
            # Both masks are made first, since the first arm may change what the condition read.
            taken = chunk.where(holds)
            skipped = chunk.where(~holds) if branch.otherwise.steps else None
            if taken:
                run_block(branch.then, taken)
            if skipped:
                run_block(branch.otherwise, skipped)


def _run_repeat(repeat: Repeat, lanes: Lanes) -> None:
    """Each lane drops out when its condition fails."""
    for chunk in lanes.chunks():
        while active := chunk.where(*evaluate((repeat.cond,), chunk)):
            run_block(repeat.body, chunk := active)


def _run_sweep(sweep: Sweep, lanes: Lanes) -> None:
    for bounds, piece in pieces((sweep.loop.start, sweep.loop.stop), lanes, breadth_of(sweep)):
        for chunk in piece.chunks():
            start, stop = (v.copy() if is_array(v) else v for v in evaluate(bounds, chunk))
            _iterate(sweep, chunk.bind(_START, start).bind(_STOP, stop))


def _iterate(sweep: Sweep, lanes: Lanes) -> None:
    """Run as many iterations as the busiest lane has, guarded if the others have fewer."""
    var, body = sweep.loop.var, sweep.body
    start, stop = lanes.variables[_START], lanes.variables[_STOP]
    counts = operate("subtract", [operate("maximum", [start, stop], lanes), start], lanes)
    count = largest(counts, lanes)
    if _is_mostly_idle(counts, count, lanes):
        for half in lanes.halves():
            _iterate(sweep, half)
        return
    if lanes.axes_of(counts):
        body = Block((Step(Branch(OpCall("less", (var, _STOP)), body), [], []),))
    if sweep.reduced is None or count < 2 or len(lanes.box) >= _MOST_AXES:
        for offset in range(count):
            value = start + offset if type(start) is int else _advanced(lanes, offset)
            run_block(body, lanes.bind(var, value))
        return
    extents, steps = _factors(count, sweep.periods[: _MOST_AXES - len(lanes.box)])
    offsets = Affine(0, (*[0] * len(lanes.box), *steps))
    wide = lanes.extend(extents, sweep.reduced)
    for part in [wide] if is_index(start) else wide.chunks():
        run_block(body, part.bind(var, _advanced(part, offsets)))


def _advanced(lanes: Lanes, offset: Value) -> Value:
    value = operate("add", [lanes.variables[_START], offset], lanes)
    return value if is_index(value) or is_array(value) else int(value)


def _is_mostly_idle(counts: Value, count: int, lanes: Lanes) -> bool:
    """Whether a few lanes, such as the long rows of a sparse matrix, would hold up all the rest."""
    uneven = lanes.mask is not None or lanes.axes_of(counts)
    if not uneven or lanes.volume == 1 or lanes.volume * count <= lanes.machine.limits.lanes:
        return False
    busy = lanes.machine.xp.maximum(lanes.spelled_out(counts), 0)
    return bool(16 * (busy if lanes.mask is None else busy * lanes.mask).mean() < count)


def _factors(count: int, periods: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The extents and steps of axes that undo a fusion, so that `//` and `%` stay affine."""
    steps = [1]
    for period in periods:
        if period < count and count % period == 0 and period % steps[0] == 0:
            steps.insert(0, period)
    spans = [count, *steps]
    return tuple(span // step for span, step in zip(spans, steps, strict=False)), tuple(steps)
