"""The statements that take the place of a call."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from loopfold.adt import (
    Alloc,
    Body,
    Call,
    Const,
    DType,
    Expr,
    Load,
    Map,
    OpCall,
    Param,
    Program,
    Stmt,
    Store,
    Tensor,
    Var,
    index,
    postorder,
)
from loopfold.adt.intervals import USUAL_SIZE, Known, interval_of
from loopfold.adt.nesting import statements_in
from loopfold.translators.analyses.accesses import accesses, writes
from loopfold.translators.analyses.checked_integers import is_computed, outgrown_within
from loopfold.translators.analyses.index_checks import unproved_limits
from loopfold.translators.analyses.nests import nested, over_ranges
from loopfold.translators.analyses.sites import Loop, top_level
from loopfold.translators.analyses.variables import (
    defined_in,
    free_variables,
    loads_in,
    replace_tensor,
    replaced,
    replaced_and_tidied,
)
from loopfold.translators.composition.binding import Operand
from loopfold.translators.composition.windows import Window, axes

Fresh = Callable[[str], str]
"""Gives a name like this one that the caller has nowhere, and that it has not given before."""


def inlined(
    callee: Program, operands: Sequence[Operand], sizes: Mapping[Var, Expr], fresh: Fresh
) -> list[Stmt]:
    """The callee's body, loop kinds and all, working on the operands where they lie.

    As in Python, each argument is evaluated once, before anything is written.
    """
    rename, pairs = cache(fresh), list(zip(callee.params, operands, strict=True))
    sizes = {**sizes, **_checked_sizes(callee, sizes)}
    hints = {part: "start" for x in operands if isinstance(x, Window) for part in _offsets(x)}
    hints |= {value: size.name for size, value in sizes.items()}
    # No shape could hold a computed integer, so it becomes the variable of a loop of one trip.
    counted = {part: Var(fresh(hint)) for part, hint in hints.items() if is_computed(part)}
    sizes = {size: counted.get(value, value) for size, value in sizes.items()}

    # Until the last step a parameter has a name that is not the caller's, nor anyone's.
    stand_ins = {
        t: Tensor(f"{t.name}'", t.dtype, tuple(replaced_and_tidied(n, sizes) for n in t.shape))
        for t in (param.tensor for param in callee.params)
    }
    own = {x: replace(x, name=rename(x.name)) for s in callee.body for x in defined_in(s)}
    body = replaced_and_tidied(Body(callee.body), {**sizes, **stand_ins, **own})
    written = {x.tensor for param, x in pairs if isinstance(x, Window) and param.mode != "in"}

    for param, operand in pairs:
        stand_in = stand_ins[param.tensor]
        if isinstance(operand, Window):
            window = Window(replaced(operand.element, counted), operand.shape)
            if _works_in_place(callee, param, window):
                body = replace_tensor(body, stand_in, window.tensor, window.place)
                continue
        elif _is_steady(operand, written) and not _is_called_on(callee, param):
            body = replaced(body, {Load(stand_in): operand})
            continue
        copy = replace(stand_in, name=rename(param.tensor.name))
        body = replace_tensor(body, stand_in, copy)
        if isinstance(operand, Window):
            before, after = _copies(copy, window, fresh)
            before = [] if _is_filled_by_a_call(callee, param) else before
            body = Body([Alloc(copy), *before, body, *(after if param.mode != "in" else [])])
        else:
            body = Body([Alloc(copy), Store(copy, (), operand), body])

    lets = [Loop(var, value, index.add(value, 1)) for value, var in reversed(counted.items())]
    return nested(lets, body.statements)


def _checked_sizes(callee: Program, sizes: Mapping[Var, Expr]) -> dict[Var, Expr]:
    """Checks on the symbols that may be larger than the callee's arithmetic allows for."""
    ranges: Known = {var: interval_of(value, {}) for var, value in sizes.items()}
    large = [var for var in sizes if ranges[var].magnitude > USUAL_SIZE.high]
    if not large or outgrown_within(callee, ranges) is None:
        return {}
    return {var: OpCall("checked_range", (sizes[var], *map(Const, USUAL_SIZE))) for var in large}


def _offsets(window: Window) -> Iterator[Expr]:
    """The largest parts of a window's indices that are the same for all its elements."""
    own = axes(len(window.shape))

    def is_offset(part: Expr) -> bool:
        return part.dtype is DType.I64 and free_variables(part).isdisjoint(own)

    parts = postorder(*window.element.indices, below=lambda x: () if is_offset(x) else x.children())
    return filter(is_offset, parts)


def _is_steady(number: Expr, written: set[Tensor]) -> bool:
    """Whether a number may as well be evaluated wherever the callee uses it."""
    if isinstance(number, OpCall) and number.op == number.dtype:  # A cast.
        (number,) = number.args
    is_plain = isinstance(number, Load) and not number.indices and number.tensor not in written
    return is_plain or not loads_in(number)


def _is_called_on(callee: Program, param: Param) -> bool:
    calls = (s for s in statements_in(callee.body) if isinstance(s, Call))
    return any(param.tensor in (*call.inputs, *call.outputs) for call in calls)


def _is_filled_by_a_call(callee: Program, param: Param) -> bool:
    calls = (statement for statement in callee.body if isinstance(statement, Call))
    return param.mode == "out" and any(param.tensor in writes(call) for call in calls)


def _works_in_place(callee: Program, param: Param, window: Window) -> bool:
    """Otherwise the callee gets a copy.

    A Call needs a whole tensor. An index that leaves the window must be caught, though it stays
    in the tensor. And a loop's kind can be verified only through affine indices.
    """
    if window == Window.whole(window.tensor):
        return True
    uses = (use for use in accesses(*top_level(callee)) if use.tensor is param.tensor)
    for use in uses:
        if use.indices is None:
            return False
        for axis, (position, size) in enumerate(zip(use.indices, use.tensor.shape, strict=True)):
            if not window.spans(axis) and unproved_limits((position,), (size,), use.frames):
                return False
    own = axes(len(window.shape))
    parts = (part for position in window.element.indices for part in index.terms(position))
    is_affine = all(part in own or free_variables(part).isdisjoint(own) for part in parts)
    return is_affine or param.mode == "in" or not has_loop_kinds(callee)


def has_loop_kinds(program: Program) -> bool:
    """Whether any loop is other than serial."""
    return any(isinstance(s, Map) and s.kind != "serial" for s in statements_in(program.body))


def _copies(copy: Tensor, window: Window, fresh: Fresh) -> tuple[list[Stmt], list[Stmt]]:
    """The nests that fill a copy from its window, and the window from the copy."""
    at = tuple(Var(fresh("c")) for _ in copy.shape)
    loops, place = list(zip(at, copy.shape, strict=True)), window.place(at)
    fill, drain = Store(copy, at, window.tensor[place]), Store(window.tensor, place, copy[at])
    return over_ranges(loops, [fill]), over_ranges(loops, [drain])
