"""Notebook 3: the two halves of an inliner, and programs that break it."""

from collections.abc import Iterator
from random import Random
from typing import Any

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
    succeeded,
    temporaries,
)
from loopfold.translators.analyses.accesses import writes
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
_READ_IN_ODD_PLACES = """
def odd_places(A: f32[N], C: InOut[f32[N]], Last: InOut[f32]):
    Place = empty(i64)
    Count = empty(i64)
    Place[()] = N // 2
    Count[()] = N // 2
    for i in range(Count[()]):
        Sign = empty(f32)
        Inner = empty(f32)
        Other = empty(f32)
        Sign[()] = A[i]
        if Sign[()] > 0.0:
            Inner[()] = 1.0
            C[i] = A[Place[()]]
        else:
            Other[()] = 2.0
            Last[()] = A[i]
"""
_SAFE = {
    "no load of T need remain here": "T[i] = A[i] - B[i]; C[i] = T[i] * T[i]; B[i] = T[i] + 1.0",
    "the store to B spoils no fact about T": "T[i] = A[i]; C[i] = B[i]; B[i] = 7.0; C[i] += T[i]",
}
_TRAPS = {
    "An operand is overwritten": "T[i] = A[i]; A[i] = B[i]; B[i] = T[i]",
    "The element is overwritten under another name": "T[i] = A[i]; T[0] = 7.0; C[i] = T[i]",
    "An operand is overwritten under another name": "T[i] = A[i]; A[0] = 7.0; C[i] = T[i]",
    "An operand deep inside is overwritten": "T[i] = (B[i] - A[i]) * 2.0; A[i] = 7.0; C[i] = T[i]",
    "An operand of two facts is overwritten": "T[i] = A[i]; B[i] = A[i]; A[i] = 7.0; "
    "C[i] = T[i] + B[i]",
    "A store reads its own tensor": "A[i] = A[i] + 1.0; C[i] = A[i]",
    "A store reads its own tensor under another name": "A[i] = A[0] + 1.0; C[i] = A[i]",
    "A store reads its own tensor only once it is forwarded": "T[i] = A[i]; A[i] = T[i] + 1.0; "
    "C[i] = A[i]",
    "An operand is updated in place": "T[i] = A[i]; A[i] += 1.0; C[i] = T[i]",
    "The index of an operand changes": "T[i] = A[P[i] % N]; P[i] = i; C[i] = T[i]",
    "The index of a stored element changes": "T[P[i] % N] = 7.0; P[i] = i; C[i] = T[P[i] % N]",
    "A store moves its own element": "P[P[i] % N] = N - 1 - i; C[i] = f32(P[P[i] % N])",
    "The run ends at an if": "T[i] = A[i]; if B[i] > 0.0: T[i] = 7.0; C[i] = T[i]",
    "The run ends at a loop": "T[i] = A[i]; for k in range(2): T[i] += 1.0; C[i] = T[i]",
    "The run ends at a call": "T[i] = A[i]; call('sort', [B], [T]); C[i] = T[i]",
}
_RANDOM_RUNS = 12


def dropped_unread(function: Any) -> str:
    for text, unread, read, where in (
        (_HALF_READ, {"Unread"}, {"Later"}, "another loop"),
        (
            _READ_IN_ODD_PLACES,
            {"Inner", "Other"},
            {"Place", "Count", "Sign"},
            "a condition, a bound or an index",
        ),
    ):
        program = parsed(text)
        result = called(function, program, f"this program\n{program}")
        require(isinstance(result, Program), f"Return a Program, not a {type(result).__name__}.")
        stored = {store.tensor.name for store in nodes(Store, result)}
        outputs = {param.tensor.name for param in program.params if param.mode != "in"}
        shown = f"\nbefore:\n{program}\nafter:\n{result}"
        require(outputs <= stored, f"It dropped a store to an output, which callers read.{shown}")
        require(read <= stored, f"It dropped a store that {where} reads.{shown}")
        require(not unread & stored, f"It kept a store that nothing reads.{shown}")
        has_alloc = unread.intersection(temporaries(result))
        require(not has_alloc, f"The store has gone, but not its Alloc.{shown}")
        require_same(program, result)
    return "With forward, that makes an InlineTranslator."


def broken_by_aliasing(program: Program, forwarded: Program) -> str:
    if len(nodes(Store, program)) <= 2:
        raise Unsolved("Add a line to the program, and run the cell again.")
    inputs = {param.tensor for param in program.params if param.mode != "out"}
    require(
        not inputs & writes(program),
        "Writing to an input is the swap's bug again. Leave the inputs alone, and spoil T[i].",
    )
    succeeded(verify(program), "The program has to run before it can be miscompiled: ")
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
    traps = [*_TRAPS.items(), *(("Several stores meet", run) for run in _random_runs())]
    for trap, run in traps:
        program = _loop_of(run)
        if found := difference(program, _forwarded(function, program), examples=3, max_size=4):
            raise Wrong(f"{trap}, and then {found}")
    for hint, run in _SAFE.items():
        result = _forwarded(function, _loop_of(run))
        require_same(_loop_of(run), result)
        require(
            not any(load.tensor.name == "T" for load in nodes(Load, result)),
            f"It is safe, but forgets too much: {hint}.\n{result}",
        )
    return f"It avoids {len(_TRAPS)} traps, and still forwards where that is safe."


def _random_runs() -> Iterator[str]:
    """Long runs of stores to a few elements, for the mistakes that no trap was set for."""
    random = Random(0)
    elements = [f"{name}[{index}]" for name in "TA" for index in ("i", "i", "0", "P[i] % N")]
    for _ in range(_RANDOM_RUNS):
        lines = []
        for _ in range(6):
            target, source, seen = (random.choice(elements) for _ in range(3))
            stores = [f"{target} = {source} + 1.0", f"{target} = B[i]", "P[i] += 1"]
            lines += [*random.choices(stores, (4, 2, 1)), f"C[i] -= {seen}"]
        yield "; ".join(lines)


def _loop_of(run: str) -> Program:
    header = """
def f(A: InOut[f32[N]], B: InOut[f32[N]], C: InOut[f32[N]], P: InOut[i64[N]]):
    T = empty(f32[N])
    for j in range(N):
        T[j] = 0.0
    for i in range(N):
"""
    return parsed(header + "".join(f"        {line}\n" for line in run.split("; ")))


def _forwarded(function: Any, program: Program) -> Program:
    def in_list(node: Any) -> Body | None:
        if not isinstance(node, Body):
            return None
        result = called(function, list(node.statements), "a statement list")
        is_list = isinstance(result, list | tuple) and all(isinstance(s, Stmt) for s in result)
        require(is_list, f"Return a list of statements, not {result!r}.")
        return Body(result)

    return transform(program, in_list)
