"""Notebook 11: code generators. Each answer's code is run, and compared with plain arithmetic."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from loopfold.adt import Body, DType, Expr, Tensor, Var
from loopfold.exercises.judging import Wrong, called, parsed, require
from loopfold.testing import run_as_python

_OPERATIONS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}
_I, _N = Var("i"), Var("N")
_A, _B = Tensor("A", DType.F64, (_N,)), Tensor("B", DType.F64, (_N, _N))
_MEMORY: dict[str, Any] = {
    "A": np.array([3.0, 8.0, 20.0]),
    "B": np.arange(9.0).reshape(3, 3),
    "i": 1,
}
_EXPRESSIONS = (
    (_A[_I], 8.0, "A load needs its index first."),
    (_A[_I] * 2.0, 16.0, "An operation needs both its operands first."),
    (_A[_I + 1] - _A[_I], 12.0, "The order of the operands matters."),
    (_B[_I, 2], 5.0, "A load may have several indices, in order."),
    (_A[_I] / (_A[2] - _A[_I] * 2.0), 2.0, "An operand may be an operation."),
)
_PROGRAMS = (
    """
def ramp(C: InOut[f64[N]]):
    for i in range(1, N):
        C[i] = C[i - 1] + 2.0
""",
    """
def row_sums(B: f64[N, N], C: InOut[f64[N]]):
    for i in range(N):
        for j in range(i):
            C[i] = C[i] + B[i, j]
        C[i] = C[i] * 2.0
""",
    """
def clip(A: f64[N], C: InOut[f64[N]]):
    for i in range(N):
        if A[i] < 5.0:
            C[i] = 5.0
        else:
            C[i] = A[i]
        if A[i] > 10.0:
            C[i] = 10.0
""",
)


@contextmanager
def _running(described: str, listing: object) -> Iterator[None]:
    """Whatever the generated code raises is a wrong answer."""
    try:
        yield
    except Wrong:
        raise
    except Exception as error:
        reason = f"The code for {described} raised {type(error).__name__}: {error}"
        raise Wrong(f"{reason}\n{listing}") from None


def _final_stack(code: list[Any]) -> list[Any]:
    stack: list[Any] = []
    for instruction in code:
        match instruction:
            case ("push", number):
                stack.append(number)
            case ("get", name):
                stack.append(_MEMORY[name])
            case ("load", name, rank):
                stack[-rank:] = [_MEMORY[name][tuple(stack[-rank:])]]
            case ("apply", op):
                stack[-2:] = [_OPERATIONS[op](*stack[-2:])]
            case _:
                raise Wrong(f"The machine has no instruction {instruction!r}.")
    return stack


def stack_code(function: Any) -> str:
    for expression, wanted, hint in _EXPRESSIONS:
        code = called(function, expression, str(expression))
        require(isinstance(code, list), f"Return a list of instructions, not {code!r}.")
        with _running(str(expression), code):
            stack = [np.asarray(value).tolist() for value in _final_stack(code)]
        require(stack == [wanted], f"For {expression} it leaves {stack}, not [{wanted}]. {hint}")
    return "Children first, and then the node: the order of a fold is the order of the code."


def three_address_code(function: Any) -> str:
    doubled: Expr = _A[_I]
    for _ in range(12):
        doubled = doubled + doubled
    cases = [(e, str(e), wanted, hint) for e, wanted, hint in _EXPRESSIONS]
    cases.append((doubled, "12 doublings", 8.0 * 2**12, ""))
    lines: list[str] = []
    results = []
    for expression, described, wanted, hint in cases:
        results.append(called(lambda e: function(e, lines), expression, described))
        require(isinstance(results[-1], str), f"Return a name, not {results[-1]!r}.")
        with _running(described, listing := "\n".join(map(str, lines[-20:]))):
            exec("\n".join(lines), names := dict(_MEMORY))
            *earlier, got = (eval(result, names) for result in results)
        require(got == wanted, f"For {described} it gives {got}, not {wanted}. {hint}\n{listing}")
        unchanged = earlier == [value for _, _, value, _ in cases[: len(earlier)]]
        require(unchanged, "It assigns to a name that an earlier call used. Number by len(lines).")
    length = sum(map(len, [*lines, *results]))
    require(
        length < 2000, f"It wrote {length:,} characters: give a shared node one line and a name."
    )
    return "Twelve doublings take a line each, and no name is assigned twice."


def statement_code(function: Any) -> str:
    for program in map(parsed, _PROGRAMS):
        described = f"{program.name}\n{program}"
        lines = called(function, Body(program.body), described)
        is_text = isinstance(lines, list) and all(isinstance(line, str) for line in lines)
        require(is_text, f"Return a list of lines, not {lines!r}.")
        given = _MEMORY | {"C": np.array([1.0, 2.0, 4.0])}
        arguments = {p.tensor.name: np.copy(given[p.tensor.name]) for p in program.params}
        wanted = run_as_python(program, arguments)["C"].tolist()
        with _running(program.name, listing := "\n".join(lines)):
            exec(listing, {**arguments, "N": 3})
        got = arguments["C"].tolist()
        require(got == wanted, f"For {program.name} C ends as {got}, not {wanted}.\n{listing}")
    return "It compiles nests and branches to Python that computes what they do."
