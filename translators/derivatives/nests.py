"""Small pieces of program that the rules build with."""

from collections.abc import Callable, Iterable, Sequence

from loopfold.adt import Alloc, Const, DType, Expr, Map, Param, Program, Stmt, Store, Tensor, Var
from loopfold.translators.analyses.sites import Loop
from loopfold.translators.rewrites import remove_dead
from loopfold.translators.rewrites.editing.scopes import Names

Indices = tuple[Expr, ...]


class Builder(Names):
    """Makes new tensors, and nests over their elements."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._axes: dict[tuple[str, int], Var] = {}

    def tensor(self, hint: str, dtype: DType, shape: Iterable[Expr] = ()) -> Tensor:
        """A tensor with a name of its own."""
        return Tensor(self.fresh(hint), dtype, tuple(shape))

    def renamed(self, tensor: Tensor) -> Tensor:
        return self.tensor(tensor.name, tensor.dtype, tensor.shape)

    def axis(self, stem: str, place: int) -> Var:
        """A loop variable that many nests share."""
        if (stem, place) not in self._axes:
            self._axes[stem, place] = self.var(f"{stem}{place}")
        return self._axes[stem, place]

    def over(self, shape: Sequence[Expr], statement: Callable[[Indices], Stmt]) -> Stmt:
        """A statement for each element of a shape."""
        loops = [Loop(self.axis("a", n), Const(0), size) for n, size in enumerate(shape)]
        return nest(loops, statement(tuple(loop.var for loop in loops)))

    def fill(self, tensor: Tensor, element: Callable[[Indices], Expr]) -> Stmt:
        """A store to each element of a tensor."""
        return self.over(tensor.shape, lambda at: Store(tensor, at, element(at)))

    def copy(self, tensor: Tensor, original: Tensor) -> list[Stmt]:
        """The Alloc of a tensor, and another's value in each element."""
        return [Alloc(tensor), self.fill(tensor, original.__getitem__)]

    def zeros(self, tensor: Tensor) -> list[Stmt]:
        """The Alloc of a tensor, and zero in each element."""
        return [Alloc(tensor), self.fill(tensor, lambda _: Const(0, tensor.dtype))]


def nest(loops: Sequence[Loop], statement: Stmt) -> Stmt:
    """A statement inside loops, the first outermost."""
    for var, start, stop in reversed(loops):
        statement = Map(var, start, stop, "serial", [statement])
    return statement


def perfect_nest(statement: Stmt) -> tuple[list[Loop], Stmt]:
    """The loops that each hold one statement, and what the innermost holds."""
    loops = []
    while isinstance(statement, Map) and len(statement.body) == 1:
        loops.append(Loop(statement.var, statement.start, statement.stop))
        statement = statement.body[0]
    return loops, statement


def add_to(tensor: Tensor, at: Indices, amount: Expr) -> Store:
    """`tensor[at] += amount`."""
    return Store(tensor, at, tensor[at] + amount)


def needed(statements: Iterable[Stmt], live: Iterable[Tensor]) -> list[Stmt]:
    """The statements on which some tensors from outside depend."""
    outputs = tuple(Param(tensor, "inout") for tensor in live)
    return list(remove_dead.change(Program("part", outputs, statements)).body)  # type: ignore[arg-type]
