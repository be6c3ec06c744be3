"""Running a Store in every lane, as an assignment or as a reduction."""

from collections.abc import Callable, Collection, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from loopfold.adt import OPERATORS, Expr, Load, OpCall, Store, Tensor
from loopfold.backends.evaluator.affine import steps_of
from loopfold.backends.evaluator.axis_reductions import fold_axes
from loopfold.backends.evaluator.box_cutting import affine_values, pieces
from loopfold.backends.evaluator.expressions import evaluate, fail, function_of
from loopfold.backends.evaluator.lanes import Lanes, Value
from loopfold.backends.evaluator.memory import Place, locate
from loopfold.translators.analyses.reductions import Reduction, as_ordered_reduction, as_reduction
from loopfold.translators.analyses.variables import Indices, free_variables, loads_in

# Which of some axes is best cut next.
Chooser = Callable[[Lanes, Collection[int]], int]


def run_store(store: Store, lanes: Lanes) -> None:
    """Store in every active lane."""
    if not lanes.box:
        *indices, value = evaluate((*store.indices, store.value), lanes)
        place = _target(store.tensor, store.indices, indices, lanes)
        place.array[place.indices] = lanes.machine.xp.asarray(value)
        return
    shared = store.tensor in lanes.reduced
    if shared and (in_order := as_ordered_reduction(store)):
        _reduce_in_order(store, in_order, lanes)
        return
    reduction = as_reduction(store) if shared else None
    roots = (*store.indices, reduction.term if reduction else _unmarked(store.value))
    for pruned, piece in pieces(roots, lanes):
        target, value = Load(store.tensor, pruned[:-1]), pruned[-1]
        choose = _axis_chooser(target, value, piece)
        if reduction:
            _reduce(target, reduction._replace(term=value), piece, choose)
        else:
            _assign(target, value, piece, choose)


def _unmarked(value: Expr) -> Expr:
    return value.args[0] if isinstance(value, OpCall) and value.op == "ordered" else value


def _axis_chooser(target: Load, value: Expr, lanes: Lanes) -> Chooser:
    """Cut first the axes that take long strides through memory, so that chunks stay dense."""
    moves: list[dict[int, int]] = [{}]
    if lanes.volume > lanes.machine.limits.lanes:
        known = affine_values((target, value), lanes)
        for load in (target, *loads_in(value)):
            array, origin = lanes.machine.tensors[load.tensor]
            move = dict(enumerate(array.strides[: len(origin)]))
            for index, stride in zip(load.indices, array.strides[len(origin) :], strict=True):
                for axis, step in enumerate(steps_of(known.get(index, 0))):
                    move[axis] = move.get(axis, 0) + abs(step * stride)
            moves.append({axis: stride for axis, stride in move.items() if stride})
    widest = max(map(len, moves))
    strides = [
        min((move[axis] for move in moves if len(move) == widest and axis in move), default=np.inf)
        for axis in range(len(lanes.box))
    ]
    return lambda part, axes: max(
        (axis for axis in axes if len(part.box[axis]) > 1),
        key=lambda axis: (strides[axis], len(part.box[axis])),
    )


def _target(tensor: Tensor, indices: Indices, values: Sequence[Value], lanes: Lanes) -> Place:
    place = locate(tensor, values, lanes)
    if place.outside is not None and lanes.where(place.outside):
        fail(Load(tensor, indices), place.outside, lanes)
    return place


def _assign(target: Load, value: Expr, lanes: Lanes, choose: Chooser) -> None:
    xp, rank = lanes.machine.xp, len(target.indices)
    # The last operation waits until the destination is known, and can then write straight to it.
    last = value if isinstance(value, OpCall) and _takes_out(value) else None
    roots = (*target.indices, *(last.args if last else (value,)))
    for chunk in lanes.chunks(lambda part: part.cut(choose(part, range(len(part.box))))):
        values = evaluate(roots, chunk)
        place = _target(target.tensor, target.indices, values[:rank], chunk)
        view, operands = place.exclusive_view(), [chunk.spelled_out(v) for v in values[rank:]]
        if last and view is not None and chunk.mask is None and view.flags.c_contiguous:
            function_of(last.op, xp)(*operands, out=view)
            continue
        result = function_of(last.op, xp)(*operands) if last else operands[0]
        if view is None:
            array, indices, results = place.listed(result)
            array[indices] = results
        elif chunk.mask is None:
            view[...] = xp.asarray(result)  # CuPy would store a lone -0.0 as 0.0.
        else:
            xp.copyto(view, result, where=chunk.mask)


def _takes_out(call: OpCall) -> bool:
    operator = OPERATORS[call.op]
    is_plain = not operator.lazy and call.op != "power" and call.dtype.kind != "c"
    return isinstance(operator.function, np.ufunc) and is_plain


def _reduce(target: Load, reduction: Reduction, lanes: Lanes, choose: Chooser) -> None:
    """Total the lanes that are sure to share an element, then fold the totals into the tensor."""
    every, limit = range(len(lanes.box)), lanes.machine.limits.lanes
    kept = _varying_axes(target, lanes)
    if lanes.volume > limit:
        too_many_totals = prod(len(lanes.box[axis]) for axis in kept) > limit
        axis = choose(lanes, sorted(kept) if too_many_totals else every)
        if axis in kept:
            for half in lanes.cut(axis):
                _reduce(target, reduction, half, choose)
            return
    folded = [axis for axis in every if axis not in kept and len(lanes.box[axis]) > 1]
    total = _total(reduction, lanes, folded, choose)
    lines = lanes.collapse(folded)
    place = _target(target.tensor, target.indices, evaluate(target.indices, lines), lines)
    function: Any = function_of(reduction.op, lanes.machine.xp)
    if (view := place.exclusive_view()) is not None:
        view[...] = function(view, total)  # An inactive line's total is the identity.
    else:
        function.at(*place.listed(total))


def _reduce_in_order(store: Store, reduction: Reduction, lanes: Lanes) -> None:
    """Fold the terms in lane by lane, which only NumPy's own `at` does."""
    xp, function = lanes.machine.xp, getattr(np, reduction.op)
    for chunk in lanes.chunks():
        *at, term = evaluate((*store.indices, reduction.term), chunk)
        array, indices, terms = _target(store.tensor, store.indices, at, chunk).listed(term)
        given = [array, terms.ravel(), *(index.ravel() for index in indices)]
        totals, terms, *places = given if xp is np else [each.get() for each in given]
        function.at(totals, tuple(places), terms)
        if xp is not np:
            array[...] = xp.asarray(totals)


def _varying_axes(target: Load, lanes: Lanes) -> set[int]:
    """The axes along which the element that is stored to may change."""
    known = affine_values(target.indices, lanes)
    values = [known[index] for index in target.indices if index in known]
    others = [index for index in target.indices if index not in known]
    values += [lanes.variables[var] for index in others for var in free_variables(index)]
    private = max(len(lanes.machine.tensors[load.tensor].origin) for load in loads_in(target))
    return set(range(private)).union(*map(lanes.axes_of, values))


def _total(reduction: Reduction, lanes: Lanes, axes: Sequence[int], choose: Chooser) -> Any:
    """The terms folded along some axes. Halves are totalled apart, so a long sum stays pairwise."""
    xp, (op, term, identity) = lanes.machine.xp, reduction
    if lanes.volume > lanes.machine.limits.lanes:
        halves = lanes.cut(choose(lanes, axes))
        return reduce(function_of(op, xp), [_total(reduction, h, axes, choose) for h in halves])
    terms = xp.asarray(lanes.spelled_out(*evaluate((term,), lanes)))
    if lanes.mask is not None:
        terms = xp.where(lanes.mask, terms, identity.dtype.numpy.type(identity.value))
    return fold_axes(op, xp.broadcast_to(terms, lanes.shape), axes, xp)
