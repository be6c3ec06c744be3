"""Names for the tensors and loops that lowering adds."""

from loopfold.adt import Program, Var
from loopfold.adt.printer import names_in
from loopfold.translators.analyses.variables import fresh_name


class Names:
    """Hands out names that a program does not use, each one once."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._taken: set[str] = set()

    def fresh(self, hint: str) -> str:
        """`hint`, numbered if need be."""
        self._taken = self._taken or set(names_in(self._program))
        name = fresh_name(hint, self._taken)
        self._taken.add(name)
        return name

    def var(self, hint: str) -> Var:
        """A new loop variable."""
        return Var(self.fresh(hint))
