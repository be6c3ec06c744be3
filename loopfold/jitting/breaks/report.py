"""What `explain` says of a function with breaks."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from types import FunctionType
from typing import Any

from loopfold.adt import Refusal
from loopfold.jitting.breaks.plans import Breaks
from loopfold.tracing.control.source import definition_of, function_like
from loopfold.tracing.trace_call import Arguments, Untraceable, trace_call


def report_on(name: str, breaks: Breaks, function: Any, call: Arguments, first: Refusal) -> str:
    """The breaks that a trace can foresee, and those that calls have met."""
    foreseen = {(each.file, each.line): each for each in _foreseen(function, call, first)}
    found = [replace(each, step="") for each in (foreseen | breaks.found | foreseen).values()]
    lines = [f"{name} runs in Python, with the work between its breaks compiled", "breaks:"]
    lines += [f"    {refusal}" for refusal in found]
    if not breaks.is_tried:
        return "\n".join(
            [*lines, "what follows a value that Python computes is known after a call"]
        )
    lines.append("compiled:" if breaks.compiled else "compiled: nothing does enough work to gain")
    lines += [f"    {path}, lines {start} to {end}" for path, start, end in sorted(breaks.compiled)]
    return "\n".join(lines)


def _foreseen(function: Any, call: Arguments, refusal: Refusal) -> Iterator[Refusal]:
    """A break that gives no value can be left out, so that the trace gets to the next."""
    yield refusal
    is_plain = type(function) is FunctionType
    definition = definition_of(function.__code__, function.__globals__) if is_plain else None
    while definition and (statement := _called_for_effect(definition, refusal.line)):
        statement.value = ast.Constant(None)
        try:
            twin = function_like(function, definition, function.__code__.co_freevars)
            twin.__defaults__, twin.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
            trace_call(twin, *call)
            return
        except Untraceable as refused:
            yield (refusal := refused.refusal)


def _called_for_effect(definition: ast.AST, line: int | None) -> ast.Expr | None:
    for node in ast.walk(definition):
        match node:
            case ast.Expr(ast.Call()) if node.lineno <= (line or 0) <= (node.end_lineno or 0):
                return node
    return None
