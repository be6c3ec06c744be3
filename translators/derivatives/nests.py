"""Small pieces of program that the rules build with."""

from collections.abc import Callable, Iterable, Sequence

from loopfold.adt import Alloc, Const, Expr, Map, Param, Program, Stmt, Store, Tensor, Var
from loopfold.translators.analyses.nests import over_ranges
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import Loop
from loopfold.translators.rewrites import remove_dead
from loopfold.translators.rewrites.editing.scopes import Names

Indices = tuple[Expr, ...]


class Builder(Names):
    """Makes new tensors, and nests over their elements."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._axes: dict[tuple[str, int], Var] = {}

    def like(self, tensor: Tensor, hint: str) -> Tensor:
        """A new tensor of another's type and shape."""
        return self.tensor(hint, tensor.dtype, tensor.shape)

    def axis(self, stem: str, place: int) -> Var:
        """A loop variable that many nests share."""
        if (stem, place) not in self._axes:
            self._axes[stem, place] = self.var(f"{stem}{place}")
        return self._axes[stem, place]

    def axes(self, rank: int) -> tuple[Var, ...]:
        """One for each axis of a tensor."""
        return tuple(self.axis("a", place) for place in range(rank))

    def over(self, shape: Sequence[Expr], statement: Callable[[Indices], Stmt]) -> Stmt:
        """A statement for each element of a shape."""
        at = self.axes(len(shape))
        return over_ranges(zip(at, shape, strict=True), [statement(at)])[0]

    def fill(self, tensor: Tensor, element: Callable[[Indices], Expr]) -> Stmt:
        """A store to each element of a tensor."""
        return self.over(tensor.shape, lambda at: Store(tensor, at, element(at)))

    def copy(self, tensor: Tensor, original: Tensor) -> list[Stmt]:
        """The Alloc of a tensor, and another's value in each element."""
        return [Alloc(tensor), self.fill(tensor, original.__getitem__)]

    def zeros(self, tensor: Tensor) -> list[Stmt]:
        """The Alloc of a tensor, and zero in each element."""
        return [Alloc(tensor), self.fill(tensor, lambda _: Const(0, tensor.dtype))]


def perfect_nest(statement: Stmt) -> tuple[list[Loop], Stmt]:
    """The loops that each hold one statement, and what the innermost holds."""
    loops = []
    while isinstance(statement, Map) and len(statement.body) == 1:
        loops.append(Loop.of(statement))
        statement = statement.body[0]
    return loops, statement


def add_to(tensor: Tensor, at: Indices, amount: Expr) -> Store:
    """`tensor[at] += amount`."""
    return Store(tensor, at, tensor[at] + amount)


def added_term(statement: Stmt) -> Expr | None:
    """The amount, if a statement is such an addition."""
    reduction = as_reduction(statement)
    return reduction.term if reduction and reduction.op == "add" else None


def needed(statements: Iterable[Stmt], live: Iterable[Tensor]) -> list[Stmt]:
    """The statements on which some tensors from outside depend."""
    outputs = tuple(Param(tensor, "inout") for tensor in live)
    return list(remove_dead.change(Program("part", outputs, statements)).body)  # type: ignore[arg-type]
