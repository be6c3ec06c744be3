"""Changing many places of a program in one pass."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from loopfold.adt import Alloc, If, Map, Program, Stmt
from loopfold.translators.analyses.sites import Path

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
    return program.with_body(_in_list(program.body, (), 0, by_path, above))


def _in_list(
    statements: Iterable[Stmt],
    parent: Path,
    first: int,
    edits: Mapping[Path, list[Edit]],
    above: set[Path],
) -> list[Stmt]:
    result: list[Stmt] = []
    for place, statement in enumerate(statements, first):
        path = (*parent, place)
        emptied: Stmt | None = None
        match statement:
            case Map(var, start, stop, kind, body) if path in above:
                statement = Map(var, start, stop, kind, _in_list(body, path, 0, edits, above))
                emptied = statement if does_nothing(statement.body) else None
            case If(cond, then, otherwise) if path in above:
                branches = (then, 0), (otherwise, len(then))
                statement = If(cond, *(_in_list(b, path, at, edits, above) for b, at in branches))
                emptied = (
                    statement if does_nothing([*statement.then, *statement.otherwise]) else None
                )
        replacements = [statement]
        for edit in edits.get(path, ()):
            replacements = [
                new for old in replacements for new in (edit(old) if old is statement else [old])
            ]
        result += (new for new in replacements if new is not emptied)
    return result


def does_nothing(statements: Iterable[Stmt]) -> bool:
    """Whether a statement list holds no more than Allocs."""
    return all(isinstance(statement, Alloc) for statement in statements)
