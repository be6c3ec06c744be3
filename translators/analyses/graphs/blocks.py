"""The statements that do a program's work, in order."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import assert_never

from pyrsistent import PVector, pvector

from loopfold.adt import Alloc, Barrier, Call, If, Map, Program, Store, Tensor, While
from loopfold.adt.nesting import own_expressions
from loopfold.translators.analyses.accesses import reads, writes
from loopfold.translators.analyses.sites import Site, sites_along, top_level, walk


@dataclass(frozen=True, slots=True, repr=False)
class Block:
    """A Store or a Call in its place."""

    name: str
    """`"T"`, or `"T#1"` for the second store to T, as rewrites spell it. A Call is `"sort()"`."""
    site: Site
    reads: frozenset[Tensor]
    """What it may read, in the conditions and loop bounds around it too."""
    writes: frozenset[Tensor]

    @property
    def statement(self) -> Store | Call:
        """The Store or the Call."""
        assert isinstance(self.site.statement, Store | Call)
        return self.site.statement

    def __repr__(self) -> str:
        return f"<Block {self.name}>"


def all_blocks(program: Program) -> PVector[Block]:
    """Every Store and Call in program order, through loops and both branches of each If.

    >>> p = lf.parse('''
    ... def f(A: f32[N], S: Out[f32], C: Out[f32[N]]):
    ...     S[()] = 0.0
    ...     for i in range(N):
    ...         if A[i] > 0.0:
    ...             S[()] += A[i]
    ...         else:
    ...             C[i] = A[i]
    ... ''').unwrap()
    >>> [block.name for block in lf.all_blocks(p)]
    ['S#0', 'S#1', 'C']
    """
    return pvector(each for each in blocks_and_allocs(program) if isinstance(each, Block))


def blocks_and_allocs(program: Program) -> Iterator[Block | Alloc]:
    """The blocks, and between them the points at which a name comes to mean a new tensor."""
    if not isinstance(program, Program):
        raise TypeError(f"expected a Program, not {type(program).__name__}")
    sites = [(site, _stem(site)) for site in walk(*top_level(program))]
    totals, seen = Counter(stem for _, stem in sites), Counter[str]()
    for site, stem in sites:
        if isinstance(site.statement, Alloc):
            yield site.statement
        elif stem:
            name = stem if totals[stem] == 1 else f"{stem}#{seen[stem]}"
            seen[stem] += 1
            around = (outer.statement for outer in sites_along(program, site.path)[:-1])
            headers = (reads(e) for statement in around for e in own_expressions(statement))
            yield Block(name, site, reads(site.statement).union(*headers), writes(site.statement))


def _stem(site: Site) -> str:
    match statement := site.statement:
        case Store(tensor):
            return tensor.name
        case Call(function):
            return f"{function}()"
        case Map() | If() | While() | Alloc() | Barrier():
            return ""
    assert_never(statement)
