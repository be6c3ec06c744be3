"""Calling a function on arguments that may each be one of several values."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from loopfold.tracing import array_indexing, dispatch, tracer
from loopfold.tracing.basic_indexing import stored
from loopfold.tracing.containers import leaves, map_leaves
from loopfold.tracing.control.either import (
    Cases,
    Either,
    cases_of,
    chosen,
    either,
    is_scalar,
    numpy_type,
)
from loopfold.tracing.control.growing import Growing
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import Rule, scalar_if_0d
from loopfold.tracing.symbolic_numbers import number
from loopfold.tracing.tracer import Tracer


def for_each(
    recording: Recording,
    function: Callable[..., Any],
    args: Any,
    options: Any,
    eagerly: bool = False,
    deep: bool = True,
) -> Any:
    """Work on numbers is done for all the alternatives, and any other under a branch."""
    given = leaves((args, options)) if deep else list(args)
    if args and type(args[0]) is Growing and hasattr(function, "_target"):
        return args[0].given_to(function._target, *args[1:], **options)
    choice = next((x for x in given if type(x) is Either), None)
    if choice is None:
        for growing in (x for x in given if deep and type(x) is Growing):
            growing.refuse()
        return function(*args, **options)

    def call(value: Any) -> Any:
        def put(x: Any) -> Any:
            return value if x is choice else x

        # A list keeps its identity, unless the choice lies in it.
        def within(x: Any) -> Any:
            return map_leaves(put, x) if deep and any(y is choice for y in leaves(x)) else put(x)

        named = {name: within(x) for name, x in options.items()}
        # A method may change the list that is chosen, so that must not be copied in turn.
        inner = deep and not (type(value) in (list, dict) and args and args[0] is choice)
        return for_each(recording, function, tuple(map(within, args)), named, eagerly, inner)

    def in_turn(cases: Cases) -> Any:
        (condition, value), *rest = cases
        if not rest:
            return call(value)
        test = number(recording.symbols, condition)
        return recording.flow.choose(test, partial(call, value), partial(in_turn, rest), args)

    if not (eagerly or all(map(is_scalar, given))):
        return in_turn(cases_of(choice))
    results = []
    for condition, value in cases_of(choice):
        with recording.symbols.assuming(condition):
            results.append((condition, call(value)))
    return either(recording, results)


def apply_rule(recording: Recording, rule: Rule, args: Any, options: Any) -> Any:
    """A ufunc or a store that converts each alternative to the same type is traced once."""
    if rule is dispatch.trace_ufunc and args[1] == "__call__" and {*options} <= {"out"}:
        ufunc = args[0]
        operands = [x.given_to(np.array) if type(x) is Growing else x for x in args[2:]]
        args = (*args[:2], *operands)
        if len(operands) == ufunc.nin and (dtypes := _only_loop(ufunc, operands)):
            args = (*args[:2], *map(partial(_converted, recording), operands, dtypes))
    elif rule is array_indexing.set_item and type(args[0]) is Tracer and is_scalar(args[2]):
        args = (*args[:2], _converted(recording, args[2], args[0].dtype))
    return for_each(recording, partial(tracer.apply, recording, rule), args, options)


def _only_loop(ufunc: np.ufunc, operands: Any) -> Any:
    if not all(is_scalar(x) or type(x) is Tracer for x in operands):
        return None
    types = itertools.product(*([numpy_type(v) for _, v in cases_of(x)] for x in operands))
    try:
        loops = {ufunc.resolve_dtypes((*each, *[None] * ufunc.nout)) for each in types}
    except TypeError:
        return None
    return loops.pop() if len(loops) == 1 else None


def _converted(recording: Recording, value: Any, dtype: Any) -> Any:
    if type(value) is not Either:
        return value
    kind, cases = element_type(dtype), []
    for condition, each in cases_of(value):
        with recording.symbols.assuming(condition):
            cases.append((condition, tracer.apply(recording, stored, each, kind)))
    converted = recording.compute(kind, (), *chosen(cases, kind))
    return tracer.tracer_for(recording, scalar_if_0d(converted))
