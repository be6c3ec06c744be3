"""Notebook 2: building and reading trees."""

from collections.abc import Set
from typing import Any

from loopfold.adt import DType, Map, OpCall, Program, Stmt, Tensor, Var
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
_SCATTER = """
def scatter(A: f32[N], B: f32[N], P: i64[N], Ends: i64[2], C: InOut[f32[N]]):
    C[0] += 1.0
    C[P[0]] = 0.0
    for i in range(Ends[0]):
        C[i] = 0.0
    if N > 1:
        C[0] = A[0]
    else:
        C[0] = B[0]
"""
_A, _B = (Tensor(name, DType.F32, (Var("N"),))[Var("i")] for name in "AB")


def built_loop(loop: Any) -> str:
    require(isinstance(loop, Map), f"The whole loop is a Map, and this is a {type(loop).__name__}.")
    for part in loop.body:
        is_statement = isinstance(part, Stmt)
        require(is_statement, f"A body holds statements, such as a Store, and not {part!r}.")
    wanted = parsed(_DIFFERENCES)
    require_same(wanted, wanted.with_body([loop]))
    return f"It computes the differences.\n{loop}"


def loaded_names(function: Any) -> str:
    program: Program = parsed(_GATHER)
    loop: Any = program.body[0]
    scale, guarded = loop.body
    update, scatter, bounded, branch = parsed(_SCATTER).body
    chain = sum([_B] * 5000, _A)
    for node, wanted, hint in (
        (scale.value, {"B"}, "Look inside the operands of an OpCall."),
        (scale, {"B"}, "A Store's own tensor is written, not loaded."),
        (guarded.then[0], {"A", "P"}, "An index may hold a Load too."),
        (program, {"A", "B", "On", "P"}, "Loops and conditions have children too."),
        (_B, {"B"}, "The node itself may be a Load."),
        (update, {"C"}, "A tensor may be both loaded and stored."),
        (scatter, {"P"}, "A Store has indices as well as a value."),
        (bounded, {"Ends"}, "A loop's bounds are expressions too."),
        (branch, {"A", "B"}, "An If has two branches."),
        (chain, {"A", "B"}, "A Load may lie at any depth."),
    ):
        names = {id(program): "a whole program", id(chain): "a chain of 5,000"}
        described = names.get(id(node)) or " ".join(str(node).split())
        got = called(function, node, described)
        require(isinstance(got, Set), f"Return a set of names, not {got!r}.")
        shown = f"{{{', '.join(map(repr, sorted(wanted)))}}}"
        require(got == wanted, f"For {described} it gave {got!r}, not the set {shown}. {hint}")
    return "It looks into operands, indices and conditions."


def longest_chain(function: Any) -> str:
    gap, chain = _A - _B, sum([_B] * 5000, _A)
    for node, wanted, hint in (
        (_A, 0, "Only an OpCall counts."),
        (gap, 1, "Each OpCall counts once."),
        (gap * (_A + _B), 2, "Take the longer side, not both."),
        (_A + OpCall("exp", (gap,)), 3, "The longer side may be the second."),
        (Var("i") + 1, 1, "An operand that is not a Load counts for 0 too."),
        (OpCall("fma", (_A, _B, gap)), 2, "An OpCall may have three operands."),
        (chain, 5000, ""),
    ):
        described = "a chain of 5,000" if node is chain else str(node)
        got = called(function, node, described)
        require(got == wanted, f"For {described} it gave {got!r}, not {wanted}. {hint}")
    return "It handles a chain of 5,000, where recursion would have run out of stack."
