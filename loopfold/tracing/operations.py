"""What a recording is made of: operations on arrays, in blocks that loops and branches hold."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from loopfold.adt import Const, Expr, Stmt, Var
from loopfold.tracing.sizes import Shape
from loopfold.tracing.views import Buffer, Indices, Order, View
from loopfold.translators.analyses.sites import Frames

Element = Callable[[Indices], Expr]
"""The value at given indices. It is asked for only once the buffers have their Tensors."""


@dataclass(eq=False, slots=True)
class Block:
    """Operations that run one after another."""

    parent: Block | None = None
    frames: Frames = ()
    """What is so at its end."""
    operations: list[Operation] = field(default_factory=list)
    written: set[Buffer] = field(default_factory=set)
    """What the function changed in place, here or in a block inside."""
    raises: bool = False
    """Whether Python would never reach its end."""
    _numbers: dict[Hashable, Expr] = field(default_factory=dict)

    def outward(self) -> Iterator[Block]:
        """This block and those around it."""
        yield self
        yield from self.parent.outward() if self.parent else ()

    def once(self, key: Hashable, compute: Callable[[], Expr]) -> Expr:
        """A number that is computed here, unless it is in sight already."""
        owner = next((block for block in self.outward() if key in block._numbers), None)
        return owner._numbers[key] if owner else self._numbers.setdefault(key, compute())


class _Step:
    """An operation's own arrays, and its blocks."""

    __slots__ = ()

    @property
    def targets(self) -> tuple[View, ...]:
        return (self.target,) if hasattr(self, "target") else getattr(self, "results", ())

    @property
    def views(self) -> tuple[View, ...]:
        return (*getattr(self, "reads", ()), *self.targets)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,) if hasattr(self, "body") else ()


@dataclass(frozen=True, slots=True)
class Write(_Step):
    """What fills one array, element by element."""

    target: View
    reads: tuple[View, ...]
    element: Element


@dataclass(frozen=True, slots=True)
class Assign(Write):
    """`target[i] = element(i)` at every index of the target."""


@dataclass(frozen=True, slots=True)
class Reduce(Write):
    """`element(i)` over `shape`, combined by `op` along the `reduced` axes."""

    shape: Shape
    order: Order
    reduced: tuple[int, ...]
    op: str
    initial: Const
    in_order: bool = False
    """Whether the terms must be taken one after another."""


@dataclass(frozen=True, slots=True)
class LibraryCall(_Step):
    """A NumPy function from whole buffers to whole buffers."""

    results: tuple[View, ...]
    reads: tuple[View, ...]
    function: str
    attrs: tuple[tuple[str, Hashable], ...]


@dataclass(frozen=True, slots=True)
class ProgramCall(_Step):
    """A Program that works in place. Its `results` are among its `reads` too."""

    results: tuple[View, ...]
    reads: tuple[View, ...]
    statements: Callable[[], list[Stmt]]
    """Asked for only once the buffers have their Tensors."""
    is_scheduled: bool
    may_fail: bool


@dataclass(frozen=True, slots=True)
class Scatter(Write):
    """`place(i) = element(i)` over `shape` in row-major order, so that the last write wins."""

    shape: Shape
    place: Element


@dataclass(frozen=True, slots=True)
class Let(_Step):
    """For the rest of its block, a variable has the value of an integer in memory."""

    var: Var
    value: Expr
    limits: Expr
    """A condition on the variable that is sure to hold."""


@dataclass(frozen=True, slots=True)
class Branch(_Step):
    """One of two blocks."""

    cond: Expr
    then: Block
    otherwise: Block

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.then, self.otherwise


@dataclass(frozen=True, slots=True)
class Repeat(_Step):
    """A block for each value of a variable in a range, for as long as `more` holds.

    It may lack the range or the condition.
    """

    body: Block
    over: tuple[Var, Expr, Expr] | None
    more: Expr | None
    line: int


@dataclass(frozen=True, slots=True)
class Translated(_Step):
    """A block whose statements go through a translator, and then also fill some results."""

    body: Block
    reads: tuple[View, ...]
    results: tuple[View, ...]
    translate: Callable[[list[Stmt], Nests], list[Stmt]]


Operation = (
    Assign | Reduce | Scatter | LibraryCall | ProgramCall | Let | Branch | Repeat | Translated
)


def operations_in(operations: Iterable[Operation]) -> Iterator[Operation]:
    """These operations and all inside them, in order."""
    for operation in operations:
        yield operation
        for block in operation.blocks:
            yield from operations_in(block.operations)


def may_fail_in_a_program(operations: Iterable[Operation]) -> bool:
    """Whether a Program among these operations could raise an error that depends on values."""
    return any(isinstance(x, ProgramCall) and x.may_fail for x in operations_in(operations))


Nests = list[tuple[Operation, list[Stmt]]]
"""The statements of each operation so far. Those inside a loop or a branch come before it."""
