"""Notebook 2: building and reading trees."""

from collections.abc import Set
from typing import Any

from loopfold.adt import DType, Expr, Load, Map, OpCall, Program, Tensor, Var
from loopfold.exercises.judging import called, parsed, require, require_same

_DIFFERENCES = """
def differences(A: f32[N], C: InOut[f32[N]]):
    for i in range(1, N):
        C[i] = A[i] - A[i - 1]
"""
_GATHER = """
def gather(A: f32[N], B: f32[N], P: i64[N], On: bool[N], C: Out[f32[N]], D: Out[f32[N]]):
    for i in range(N):
        C[i] = B[i] * 2.0
        if On[i]:
            D[i] = A[P[i]]
"""


def built_loop(loop: Any) -> str:
    require(isinstance(loop, Map), f"The whole loop is a Map, and this is a {type(loop).__name__}.")
    wanted = parsed(_DIFFERENCES)
    require_same(wanted, wanted.with_body([loop]))
    return f"It computes the differences.\n{loop}"


def loaded_names(function: Any) -> str:
    program: Program = parsed(_GATHER)
    loop: Any = program.body[0]
    scale, guarded = loop.body
    for node, wanted, hint in (
        (scale.value, {"B"}, "Look inside the operands of an OpCall."),
        (scale, {"B"}, "A Store's own tensor is written, not loaded."),
        (guarded.then[0], {"A", "P"}, "An index may hold a Load too."),
        (program, {"A", "B", "On", "P"}, "Loops and conditions have children too."),
    ):
        described = "a whole program" if node is program else str(node).strip()
        got = called(function, node, described)
        require(isinstance(got, Set), f"Return a set of names, not {got!r}.")
        require(
            got == wanted, f"For {described} it gave {got!r}, not the set {_set(wanted)}. {hint}"
        )
    return "It looks into operands, indices and conditions."


def _set(names: set[str]) -> str:
    return f"{{{', '.join(map(repr, sorted(names)))}}}"


def longest_chain(function: Any) -> str:
    a, b = (Load(Tensor(name, DType.F32, (Var("N"),)), (Var("i"),)) for name in "AB")
    gap = OpCall("subtract", (a, b))
    chain: Expr = a
    for _ in range(5000):
        chain = OpCall("add", (chain, b))
    for node, wanted, hint in (
        (a, 0, "Only an OpCall counts."),
        (gap, 1, "Each OpCall counts once."),
        (OpCall("multiply", (gap, OpCall("add", (a, b)))), 2, "Take the longer side, not both."),
        (OpCall("add", (a, OpCall("exp", (gap,)))), 3, "The longer side may be the second."),
        (chain, 5000, ""),
    ):
        described = "a chain of 5,000" if node is chain else str(node)
        got = called(function, node, described)
        require(got == wanted, f"For {described} it gave {got!r}, not {wanted}. {hint}")
    return "It handles a chain of 5,000, where recursion would have run out of stack."
