"""Keeping names apart when statements change scope."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from loopfold.adt import Alloc, DType, Expr, Map, Program, Stmt, Tensor, Var
from loopfold.translators.analyses.accesses import touches
from loopfold.translators.analyses.sites import Site
from loopfold.translators.analyses.variables import defined_in, fresh_name, respell, sizes_of


def signature_names(program: Program) -> list[str]:
    """The names of the parameters and the sizes."""
    return [*(p.tensor.name for p in program.params), *(size.name for size in sizes_of(program))]


def new_variable(hint: str, program: Program, site: Site) -> Var:
    """A variable for a loop that takes a site's place. Loops elsewhere may have the same name."""
    defined = [named for statement in program.body for named in defined_in(statement)]
    taken = [named for named in defined if isinstance(named, Tensor)]
    near = [*taken, *defined_in(site.statement), *(loop.var for loop in site.loops)]
    return Var(fresh_name(hint, {*signature_names(program), *(named.name for named in near)}))


class Names:
    """The names of one program, for the length of one rewrite or lowering pass."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._suffixes: Counter[str] = Counter()

    @cached_property
    def _definitions(self) -> Counter[str]:
        inner = (named.name for s in self._program.body for named in defined_in(s))
        return Counter([*signature_names(self._program), *inner])

    def fresh(self, hint: str) -> str:
        """`hint`, or something like it that nothing else has."""
        self._definitions[name := fresh_name(hint, self._definitions)] = 1
        return name

    def var(self, hint: str) -> Var:
        """A new loop variable."""
        return Var(self.fresh(hint))

    def tensor(self, hint: str, dtype: DType, shape: Iterable[Expr] = ()) -> Tensor:
        """A tensor with a name of its own."""
        return Tensor(self.fresh(hint), dtype, tuple(shape))

    def renamed(self, tensor: Tensor) -> Tensor:
        """The tensor under a name that nothing else has."""
        name = tensor.name
        while name in self._definitions:
            self._suffixes[tensor.name] += 1
            name = fresh_name(f"{tensor.name}_{self._suffixes[tensor.name]}", ())
        self._definitions[name] = 1
        return Tensor(name, tensor.dtype, tensor.shape)

    def unique(self, tensor: Tensor) -> Tensor:
        """A temporary under a name that is safe in any scope: its own, if nothing else has it."""
        return tensor if self._definitions[tensor.name] == 1 else self.renamed(tensor)

    def apart(self, lists: Iterable[Iterable[Stmt]]) -> list[Stmt]:
        """Statement lists as one, in which no Alloc has the name of anything else defined there."""
        groups = [list(statements) for statements in lists]
        counts = Counter(n.name for group in groups for s in group for n in defined_in(s))
        joined: list[Stmt] = []
        for group in groups:
            renamed: dict[Tensor, Tensor] = {}
            for statement in group:
                if isinstance(statement, Alloc) and counts[statement.tensor.name] > 1:
                    counts[statement.tensor.name] -= 1
                    renamed[statement.tensor] = self.renamed(statement.tensor)
                used = {statement.tensor} if isinstance(statement, Alloc) else touches(statement)
                table = {old: renamed[old] for old in used if old in renamed}
                joined += respell([statement], table) if table else [statement]
        return joined

    def opened(self, statements: list[Stmt]) -> list[Stmt]:
        """A statement list made safe to splice into any other."""
        for place in range(len(statements)):
            match statements[place]:
                case Alloc(old) if (new := self.unique(old)) is not old:
                    rest = respell(statements[place:], {old: new})
                    statements = [*statements[:place], *rest]
        return statements

    def body_over(self, loop: Map, var: Var, value: Expr) -> list[Stmt]:
        """A loop's body for a loop over `var`, in which its own variable stands for `value`."""
        if loop.var is var and value is var:
            return list(loop.body)
        clashing = [named for named in defined_in(loop)[1:] if named.name == var.name]
        tensors = {named: self.renamed(named) for named in clashing if isinstance(named, Tensor)}
        # An inner loop over `var` takes the name that has just come free.
        return respell(loop.body, {var: loop.var, loop.var: value, **tensors})
