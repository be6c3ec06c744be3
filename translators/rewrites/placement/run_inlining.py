"""The InlineTranslator as a rewrite of loop programs."""

from functools import lru_cache
from typing import Any

from loopfold.adt import Alloc, Body, Call, Expr, Load, Program, Store, Tensor
from loopfold.adt.index import ONE, terms
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.inline_translator import Place, translate
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def inline_translate(program: Program) -> Program:
    """In each run of adjacent stores, substitute temporaries into their readers and drop them.

    Law: `T[x] = e; U[y] = f(T[x])` is `U[y] = f(e)` where nothing else reads `T`.

    >>> p = lf.parse('''
    ... def f(A: f32[N], C: Out[f32[N]]):
    ...     T = empty(f32[N])
    ...     for i in range(N):
    ...         T[i] = A[i] + 1.0
    ...         C[i] = T[i] * A[i]
    ... ''').unwrap()
    >>> print(lf.inline_translate()(p).unwrap())
    def f(A: f32[N], C: Out[f32[N]]):
        for i in range(N):
            C[i] = (A[i] + 1.0) * A[i]

    It never refuses. It keeps a store to a parameter, a store that nothing reads, a tensor that may
    carry a value from one run or iteration to another, and a store whose operand is overwritten
    before its last reader.
    """
    outputs = {param.tensor for param in program.params}
    return program.with_body(translate(Body(program.body), _LoopPrograms(), outputs).statements)


class _LoopPrograms:
    def is_sequence(self, node: Any) -> bool:
        return isinstance(node, Body)

    def stored(self, node: Any) -> Place | None:
        return Place(node.tensor, *_address(node.indices)) if isinstance(node, Store) else None

    def loaded(self, node: Any) -> Place | None:
        return Place(node.tensor, *_address(node.indices)) if isinstance(node, Load) else None

    def declared(self, node: Any) -> Tensor | None:
        return node.tensor if isinstance(node, Alloc) else None

    def passed(self, node: Any) -> tuple[Tensor, ...]:
        return (*node.inputs, *node.outputs) if isinstance(node, Call) else ()


@lru_cache(maxsize=4096)
def _address(indices: tuple[Expr, ...]) -> tuple[tuple[object, ...] | None, tuple[int, ...]]:
    """The part of the indices that varies, and their constants."""
    if any(map(loads_in, indices)):
        return None, ()
    sums = [terms(index) for index in indices]
    base = tuple(frozenset(term for term in each.items() if term[0] is not ONE) for each in sums)
    return base, tuple(each.get(ONE, 0) for each in sums)
