"""Writing a product out as loops."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import combinations
from math import prod

from loopfold.adt import (
    Alloc,
    Call,
    Const,
    DType,
    Expr,
    If,
    Map,
    OpCall,
    Refused,
    Stmt,
    Store,
    cast,
    index,
)
from loopfold.adt.index import ONE
from loopfold.translators.analyses.loop_bounds import at_most
from loopfold.translators.analyses.nests import over_ranges
from loopfold.translators.analyses.sites import Frames
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.loops.shapes import are_equal
from loopfold.translators.rewrites.loops.subscripts import (
    CONTRACTIONS,
    Label,
    Operand,
    contraction_of,
    on_arguments,
)

Extents = Mapping[Label, Expr]
_UNKNOWN_EXTENT, _ENOUGH_COLUMNS = 4096, 16


def _contraction(call: Call, frames: Frames, names: Names) -> list[Stmt]:
    """Multiply the factors two at a time, each time the two that cost least."""
    factors, labels = contraction_of(call)
    if len((tensor := call.outputs[0]).shape) != len(labels):
        raise Refused(f"this {call.function} does not have the axes of {tensor}")
    result, statements = Operand(tensor, labels), list[Stmt]()
    extents = _extents(factors, result, frames, may_broadcast=call.function == "einsum")
    dtype = DType.F32 if tensor.dtype is DType.F16 else tensor.dtype  # As NumPy sums halves.
    while len(factors) > 2:
        steps = [_step(pair, factors, labels) for pair in combinations(range(len(factors)), 2)]
        pair, factors, kept = min(steps, key=lambda step: _cost(step[0], step[2], extents))
        shape = tuple(extents[label] for label in kept)
        part = Operand(names.tensor(f"{tensor.name}_part", dtype, shape), kept)
        statements += [Alloc(part.tensor), *_nest(part, pair, extents, frames, names)]
        factors.append(part)
    is_outer = call.function == "outer"  # It alone does not add its products to zero.
    if dtype is not tensor.dtype:
        wide = Operand(names.tensor(f"{tensor.name}_wide", dtype, tensor.shape), labels)
        statements += [Alloc(wide.tensor), *_nest(wide, factors, extents, frames, names, is_outer)]
        factors, is_outer = [wide], False
    return [*statements, *_nest(result, factors, extents, frames, names, is_outer)]


def _extents(
    factors: Sequence[Operand], result: Operand, frames: Frames, may_broadcast: bool
) -> Extents:
    extents: dict[Label, Expr] = {}
    for tensor, labels in factors:
        for axis, (label, size) in enumerate(zip(labels, tensor.shape, strict=True)):
            stretches = (may_broadcast and labels.count(label) == 1) or isinstance(label, int)
            known = extents.setdefault(label, size)
            if are_equal(known, size, frames) or (stretches and are_equal(size, ONE, frames)):
                continue
            if not (stretches and are_equal(known, ONE, frames)):
                raise Refused(f"axis {axis} of {tensor} is not provably {known} long")
            extents[label] = size
    for axis, (label, size) in enumerate(zip(result.labels, result.tensor.shape, strict=True)):
        if not are_equal(extents[label], size, frames):
            raise Refused(f"axis {axis} of {result.tensor} is not provably {extents[label]} long")
        extents[label] = size
    return extents


def _step(
    places: tuple[int, int], factors: Sequence[Operand], wanted: Sequence[Label]
) -> tuple[list[Operand], list[Operand], tuple[Label, ...]]:
    """Two factors, the others, and the labels that their product has to keep."""
    pair = [factors[place] for place in places]
    others = [each for place, each in enumerate(factors) if place not in places]
    needed = {*wanted, *(label for each in others for label in each.labels)}
    own = dict.fromkeys(label for each in pair for label in each.labels)
    return pair, others, tuple(label for label in own if label in needed)


def _cost(pair: Sequence[Operand], kept: Sequence[Label], extents: Extents) -> tuple[bool, int]:
    """An outer product comes last, since it only makes the later ones larger."""
    left, right = ({*each.labels} for each in pair)
    sizes = (prod(_guess(extents[label]) for label in each) for each in (left | right, kept))
    return not left & right, sum(sizes)


def _guess(size: Expr) -> int:
    return index.constant(size) or _UNKNOWN_EXTENT


def _nest(
    result: Operand,
    factors: Sequence[Operand],
    extents: Extents,
    frames: Frames,
    names: Names,
    is_outer: bool = False,
) -> list[Stmt]:
    """Loops over the batch, the rows and the columns, and in those the sum."""
    c, labels = result
    summed = dict.fromkeys(x for each in factors for x in each.labels if x not in labels)
    var = {label: names.var(f"{c.name}_{axis}") for axis, label in enumerate(labels)}
    var |= {label: names.var(f"{c.name}_k") for label in summed}

    def place(label: Label, size: Expr) -> Expr:
        return var[label] if are_equal(size, extents[label], frames) else Const(0)  # Broadcast.

    def loops(over: Iterable[Label], body: list[Stmt]) -> list[Stmt]:
        return over_ranges([(var[label], extents[label]) for label in over], body)

    x, *y = (cast(t[*map(place, own, t.shape)], c.dtype) for t, own in factors)
    at = tuple(var[label] for label in labels)
    if is_outer or not (y or summed):
        return loops(labels, [Store(c, at, _times(x, *y) if y else x)])
    step = Store(c, at, _with_term(c[at], x, *y) if y else _plus(c[at], x))
    body = [Store(c, at, Const(0, c.dtype)), *loops(summed, [step])]
    return loops(_loop_order(result, factors, extents), body)


def _loop_order(result: Operand, factors: Sequence[Operand], extents: Extents) -> list[Label]:
    """The batch comes first, and the columns last.

    They run along the result's memory, unless that axis is short and its factor has a longer one.
    """
    tensor, labels = result
    batch = [label for label in labels if all(label in each.labels for each in factors)]
    steps = zip(labels, tensor.strides or (), strict=False)
    along = [label for label, stride in steps if stride is Const(1) and label not in batch]
    columns = (along or labels)[-1] if labels else None
    if columns is not None and columns not in batch:
        own = next(each.labels for each in factors if columns in each.labels)
        choices = (label for label in reversed(labels) if label in own and label not in batch)
        columns = max(columns, *choices, key=lambda x: min(_guess(extents[x]), _ENOUGH_COLUMNS))
    return sorted(labels, key=lambda label: (label == columns, label not in batch))


def _convolution(call: Call, frames: Frames, names: Names) -> list[Stmt]:
    """Slide the shorter operand along the longer. Terms past its ends are left out."""
    is_convolve = call.function == "convolve"
    default = "full" if is_convolve else "valid"
    a, v, mode = on_arguments(lambda a, v, /, mode=default: (a, v, mode), call)
    (c,) = call.outputs
    if {len(each.shape) for each in (a, v, c)} != {1} or c.dtype in ("f16", "c64", "c128"):
        raise Refused(f"a {call.function} is written as loops for real vectors, and not of f16")
    holds = partial(at_most, frames=frames)
    is_swapped = not holds(v.shape[0], a.shape[0])
    long, short = (v, a) if is_swapped else (a, v)
    (n,), (m,) = long.shape, short.shape
    if not (holds(Const(1), m) and holds(m, n)):
        raise Refused(f"neither {a} nor {v} is provably the shorter, and not empty")
    # A correlation is the convolution with `v` reversed. NumPy centres it otherwise for a long `v`.
    is_mirrored, rest = is_swapped and not is_convolve, index.subtract(m, 1)
    if is_mirrored and mode == "same" and not holds(index.add(m, 1), n):
        raise Refused(f"{v} may be as long as {a} or longer, which decides where the middle is")
    middle = index.floor_divide(m if is_mirrored else rest, 2)
    first, length = {
        "full": (Const(0), index.add(n, rest)),
        "same": (middle, n),
        "valid": (rest, index.subtract(n, rest)),
    }.get(mode, (None, None))
    if first is None or length is None or not are_equal(length, c.shape[0], frames):
        raise Refused(f"{c} does not provably have the length of a {mode!r} {call.function}")
    i, k = names.var(f"{c.name}_0"), names.var(f"{c.name}_k")
    along, back = index.subtract(index.add(i, first, k), rest), index.subtract(rest, k)
    x = long[index.subtract(n, index.add(along, 1)) if is_mirrored else along]
    y = short[back if is_convolve or is_swapped else k]
    step: Stmt = Store(c, (i,), _with_term(c[i], cast(x, c.dtype), cast(y, c.dtype)))
    if mode != "valid":
        step = If(index.all_of(index.in_range(along, 0, n)), [step])
    body: list[Stmt] = [Store(c, (i,), Const(0, c.dtype)), Map(k, 0, m, "serial", [step])]
    return [Map(i, 0, c.shape[0], "serial", body)]


def _plus(a: Expr, b: Expr) -> Expr:
    return OpCall("logical_or" if a.dtype is DType.BOOL else "add", (a, b))


def _times(a: Expr, b: Expr) -> Expr:
    return OpCall("logical_and" if a.dtype is DType.BOOL else "multiply", (a, b))


def _with_term(total: Expr, x: Expr, y: Expr) -> Expr:
    if total.dtype.kind == "f":
        return OpCall("unordered", (OpCall("fma", (x, y, total)),))
    return _plus(total, _times(x, y))


PRODUCTS: Mapping[str, Callable[[Call, Frames, Names], list[Stmt]]] = {
    **dict.fromkeys(CONTRACTIONS, _contraction),
    **dict.fromkeys(["convolve", "correlate"], _convolution),
}
