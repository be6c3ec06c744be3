"""Notebook 3: the two halves of an inliner, and programs that break it."""

from typing import Any

from returns.result import Failure

from loopfold.adt import Body, Load, Program, Stmt, Store, transform
from loopfold.exercises.judging import (
    Unsolved,
    Wrong,
    called,
    difference,
    nodes,
    parsed,
    require,
    require_same,
    temporaries,
)
from loopfold.translators.analyses.accesses import reads, writes
from loopfold.translators.analyses.verify import verify

_HALF_READ = """
def half_read(A: f32[N], C: Out[f32[N]]):
    Unread = empty(f32[N])
    Later = empty(f32[N])
    for i in range(N):
        Unread[i] = A[i] + 1.0
        Later[i] = A[i] * 2.0
    for j in range(N):
        C[j] = Later[N - 1 - j]
"""
_CHAIN = ["T[i] = A[i] - B[i]", "C[i] = T[i] * T[i]", "B[i] = T[i] + 1.0"]
_TRAPS = {
    "An operand is overwritten": ["T[i] = A[i]", "A[i] = B[i]", "B[i] = T[i]"],
    "The element is overwritten under another name": ["T[i] = A[i]", "T[0] = 7.0", "C[i] = T[i]"],
    "A store reads its own tensor": ["A[i] = A[i] + 1.0", "C[i] = A[i]"],
    "The run ends at an if": ["T[i] = A[i]", "if B[i] > 0.0: T[i] = 7.0", "C[i] = T[i]"],
}


def dropped_unread(function: Any) -> str:
    program = parsed(_HALF_READ)
    result = called(function, program, f"this program\n{program}")
    require(isinstance(result, Program), f"Return a Program, not a {type(result).__name__}.")
    stored = {store.tensor.name for store in nodes(Store, result)}
    shown = f"\nbefore:\n{program}\nafter:\n{result}"
    require("C" in stored, f"It dropped the store to an output, which the caller reads.{shown}")
    require("Later" in stored, f"It dropped a store that another loop reads.{shown}")
    require("Unread" not in stored, f"It kept a store that nothing reads.{shown}")
    require("Unread" not in temporaries(result), f"The store has gone, but not its Alloc.{shown}")
    require_same(program, result)
    return "With forward, that makes an InlineTranslator."


def broken_by_aliasing(program: Program, forwarded: Program) -> str:
    if len(nodes(Store, program)) <= 2:
        raise Unsolved("Add a line to the program, and run the cell again.")
    require(
        not any(tensor.name == "A" for tensor in writes(program)),
        "Writing to A is the swap's bug again. Leave A alone, and spoil T[i].",
    )
    if isinstance(verified := verify(program), Failure):
        raise Wrong(f"The program has to run before it can be miscompiled: {verified.failure()}")
    try:
        found = difference(program, forwarded)
    except ValueError as error:
        raise Wrong(f"The program itself is at fault: {error}") from None
    if found is None:
        raise Wrong(
            "forward gets this one right. Store a new value to T, with an index that is spelled "
            f"differently and is sometimes equal to i.\n{forwarded}"
        )
    return f"You broke it: {found}"


def careful_forward(function: Any) -> str:
    chain = _forwarded(function, _loop_of(_CHAIN))
    for trap, lines in _TRAPS.items():
        program = _loop_of(lines)
        if found := difference(program, _forwarded(function, program)):
            raise Wrong(f"{trap}, and then {found}")
    require_same(_loop_of(_CHAIN), chain)
    require(
        not any(tensor.name == "T" for load in nodes(Load, chain) for tensor in reads(load)),
        f"It is safe, but forgets too much: no load of T need remain here.\n{chain}",
    )
    return f"It avoids {len(_TRAPS)} traps, and still forwards where that is safe."


def _loop_of(lines: list[str]) -> Program:
    header = """
def f(A: InOut[f32[N]], B: InOut[f32[N]], C: InOut[f32[N]]):
    T = empty(f32[N])
    for i in range(N):
"""
    return parsed(header + "".join(f"        {line}\n" for line in lines))


def _forwarded(function: Any, program: Program) -> Program:
    def in_list(node: Any) -> Body | None:
        if not isinstance(node, Body):
            return None
        result = called(function, list(node.statements), "a statement list")
        is_list = isinstance(result, list | tuple) and all(isinstance(s, Stmt) for s in result)
        require(is_list, f"Return a list of statements, not {result!r}.")
        return Body(result)

    return transform(program, in_list)
