"""The InlineTranslator as a rewrite of loop programs."""

from typing import assert_never

from loopfold.adt import (
    Alloc,
    Barrier,
    Body,
    Call,
    Const,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Program,
    Stmt,
    Store,
    Var,
    While,
)
from loopfold.adt.index import ONE, terms
from loopfold.adt.memo import memoized
from loopfold.adt.refusal import accepted
from loopfold.translators.inline_translator import (
    Declares,
    InlineTranslator,
    Loads,
    Place,
    Role,
    Sequential,
    Stores,
    Uses,
)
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
    return program.with_body(accepted(InlineTranslator(role_of)(Body(program.body))).statements)


def role_of(node: Body | Stmt | Expr) -> Role:
    """The InlineTranslator's view of a loop program."""
    match node:
        case Load(tensor, indices):
            return Loads(Place(tensor, *_address(indices)))
        case Store(tensor, indices):
            return Stores(Place(tensor, *_address(indices)))
        case Body():
            return Sequential()
        case Alloc(tensor):
            return Declares(tensor)
        case Call(_, inputs, outputs):
            return Uses((*inputs, *outputs))
        case OpCall() | Var() | Const() | Map() | If() | While() | Barrier():
            return None
    assert_never(node)


@memoized
def _address(indices: tuple[Expr, ...]) -> tuple[tuple[object, ...], tuple[int, ...]]:
    """The part of the indices that varies, and their constants."""
    sums = [terms(index) for index in indices]
    base = tuple(frozenset(term for term in each.items() if term[0] is not ONE) for each in sums)
    return base, tuple(each.get(ONE, 0) for each in sums)
