"""A second copy of a program's body, for the sizes that deserve a schedule of their own."""

import ast

from returns.result import Failure

from loopfold.adt import Expr, If, Program, Refused
from loopfold.translators.analyses.variables import sizes_of
from loopfold.translators.rewrites.rewrite import primitive
from loopfold.translators.text import parse


@primitive
def specialize(program: Program, condition: str) -> Program:
    """Give the program a copy of its body for the sizes that meet a condition.

    `s` is `if c: s else: s`. Later steps know that `c` holds in the first copy, so a `split` there
    may need no guard. A loop `i` becomes `i#0` in that copy and `i#1` in the other.

    >>> p = lf.parse('''
    ... def f(A: f32[N], C: Out[f32[N]]):
    ...     for i in range(N):
    ...         C[i] = A[i]
    ... ''').unwrap()
    >>> print(lf.specialize("N % 16 == 0")(p).unwrap())
    def f(A: f32[N], C: Out[f32[N]]):
        if N % 16 == 0:
            for i in range(N):
                C[i] = A[i]
        else:
            for i in range(N):
                C[i] = A[i]

    Refuses a condition that is not one expression over the program's sizes and integers.
    """
    return program.with_body([If(_read(condition, program), program.body, program.body)])


def _read(condition: str, program: Program) -> Expr:
    """A condition, as the text form would read it in an `assert`."""
    try:
        expression = ast.unparse(ast.parse(condition.strip(), mode="eval"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Refused(f"{condition!r} is not an expression") from None
    if not (sizes := [size.name for size in sizes_of(program)]):
        raise Refused("the program has no sizes to specialize for")
    integers = ", ".join(f"{size}: int" for size in sizes)
    parsed = parse(f"def f(*, {integers}):\n    assert {expression}")
    if isinstance(parsed, Failure):
        reason = parsed.failure().reason
        raise Refused(f"{condition!r} is no condition on {', '.join(sizes)}: {reason}")
    return parsed.unwrap().assumes[0]
