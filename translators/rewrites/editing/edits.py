"""Changing many places of a program in one pass."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from loopfold.adt import Alloc, Program, Stmt
from loopfold.adt.nesting import bodies_of
from loopfold.translators.analyses.sites import Path, with_inner

Edit = Callable[[Stmt], Sequence[Stmt]]
"""What to put in place of a statement, whose own inner statements are already edited."""


def removal(_: Stmt) -> list[Stmt]:
    """The edit that leaves nothing."""
    return []


def edited(program: Program, edits: Iterable[tuple[Path, Edit]]) -> Program:
    """Apply edits by the paths of the original. A loop or If that they leave empty goes too."""
    by_path: dict[Path, list[Edit]] = {}
    for path, edit in edits:
        by_path.setdefault(path, []).append(edit)
    above = {path[:length] for path in by_path for length in range(len(path))}

    def change(parent: Path, place: int, statement: Stmt) -> list[Stmt]:
        path = (*parent, place)
        if path in above:
            statement = with_inner(statement, partial(change, path))
        replacements = [statement]
        for edit in by_path.get(path, ()):
            replacements = [
                new for old in replacements for new in (edit(old) if old is statement else [old])
            ]
        is_emptied = path in above and all(map(does_nothing, bodies_of(statement)))
        return [new for new in replacements if not (is_emptied and new is statement)]

    return program.with_body(s for each in enumerate(program.body) for s in change((), *each))


def does_nothing(statements: Iterable[Stmt]) -> bool:
    """Whether a statement list holds no more than Allocs."""
    return all(isinstance(statement, Alloc) for statement in statements)
