"""Where a statement stands: its path in the tree, and the loops and guards around it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, singledispatch
from typing import NamedTuple, assert_never

from loopfold.adt import (
    Alloc,
    Barrier,
    Call,
    Const,
    DType,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Program,
    Refused,
    Stmt,
    Store,
    Tensor,
    Var,
    While,
)
from loopfold.adt.memo import briefly_memoized, memoized
from loopfold.adt.nesting import bodies_of, with_bodies


class Loop(NamedTuple):
    """A Map without its body, or the trips of a While: see `trips_of`."""

    var: Var
    start: Expr
    stop: Expr

    @staticmethod
    def of(loop: Map) -> "Loop":
        """What holds inside a Map."""
        return Loop(loop.var, loop.start, loop.stop)


_UNTOLD = Load(Tensor("(trips)", DType.I64))


def trips_of(loop: While) -> Loop:
    """A While as the analyses see it: a loop that no program can name, whose end is in memory."""
    depth = _whiles_deep(loop)
    return Loop(Var("(trip)" if depth == 1 else f"(trip {depth})"), Const(0), _UNTOLD)


@memoized
def _whiles_deep(statement: Stmt) -> int:
    inner = (_whiles_deep(s) for body in bodies_of(statement) for s in body)
    return isinstance(statement, While) + max(inner, default=0)


def is_while(frame: "Frame") -> bool:
    """Whether a frame stands for a While."""
    return isinstance(frame, Loop) and frame.stop is _UNTOLD


# What holds where a statement runs: a loop's range, or a condition that was true on the way in.
Frame = Loop | Expr
Frames = tuple[Frame, ...]
# A position in each statement list from the program's down. An If counts `then`, then `otherwise`.
Path = tuple[int, ...]


class Site(NamedTuple):
    """A statement in its place. Paths sort in program order."""

    statement: Stmt
    path: Path
    frames: Frames

    @property
    def loop(self) -> Map:
        """The statement, where it is known to be a loop."""
        assert isinstance(self.statement, Map)
        return self.statement

    @property
    def store(self) -> Store:
        """The statement, where it is known to be a store."""
        assert isinstance(self.statement, Store)
        return self.statement

    @property
    def call(self) -> Call:
        """The statement, where it is known to be a Call."""
        assert isinstance(self.statement, Call)
        return self.statement

    @property
    def alloc(self) -> Alloc:
        """The statement, where it is known to be an Alloc."""
        assert isinstance(self.statement, Alloc)
        return self.statement

    @property
    def loops(self) -> tuple[Loop, ...]:
        """The Maps around the statement, outermost first."""
        return loops_of(self.frames)

    def encloses(self, other: "Site") -> bool:
        """Whether `other` is this statement or lies inside it."""
        return other.path[: len(self.path)] == self.path

    def holder_in(self, outer: Frames) -> Path:
        """The path of the statement that holds this one and has just these of its frames."""
        return self.path[: len(self.path) - len(self.frames) + len(outer)]


def loops_of(frames: Frames) -> tuple[Loop, ...]:
    """The Maps among some frames."""
    return tuple(frame for frame in frames if isinstance(frame, Loop) and not is_while(frame))


def variables_of(frames: Frames) -> list[Var]:
    """The variables that tell the iterations of some frames apart, a While's trips included."""
    return [frame.var for frame in frames if isinstance(frame, Loop)]


@memoized
def negation(condition: Expr) -> Expr:
    """`not condition`."""
    return OpCall("logical_not", (condition,))


@singledispatch
def known_facts(program: Program) -> Frames:
    """What holds throughout a program: its assumptions, and that no size is negative."""
    sizes = dict.fromkeys(size for param in program.params for size in param.tensor.shape)
    symbolic = (size for size in sizes if not isinstance(size, Const))
    return (*map(_is_not_negative, symbolic), *program.assumes)


@memoized
def _is_not_negative(size: Expr) -> Expr:
    return OpCall("greater_equal", (size, Const(0)))


def top_level(program: Program) -> list[Site]:
    """The sites of the program's own statement list."""
    facts = known_facts(program)
    return [Site(statement, (place,), facts) for place, statement in enumerate(program.body)]


def framed_bodies(statement: Stmt) -> list[tuple[Sequence[Stmt], Frame]]:
    """A statement's own statement lists, each with what holds inside it."""
    match statement:
        case Store() | Alloc() | Call() | Barrier():
            return []
        case Map(var, start, stop, _, body):
            return [(body, Loop(var, start, stop))]
        case If(cond, then, otherwise):
            return [(then, cond), (otherwise, negation(cond))]
        case While(_, body):
            return [(body, trips_of(statement))]
    assert_never(statement)


@briefly_memoized
def inside(site: Site) -> Sequence[Site]:
    """The sites directly below one."""
    bodies = framed_bodies(site.statement)
    framed = [(statement, (*site.frames, frame)) for body, frame in bodies for statement in body]
    return tuple(Site(s, (*site.path, place), frames) for place, (s, frames) in enumerate(framed))


def retest(site: Site) -> Site:
    """Where a While reads its condition again: one place past the end of its body."""
    loop = site.statement
    assert isinstance(loop, While)
    return Site(loop, (*site.path, len(loop.body)), (*site.frames, trips_of(loop)))


def as_written(site: Site) -> Site:
    """The site itself, or for a `retest` that of its While."""
    if isinstance(loop := site.statement, While) and site.frames[-1:] == (trips_of(loop),):
        return Site(loop, site.path[:-1], site.frames[:-1])
    return site


def walk(*sites: Site) -> Iterator[Site]:
    """These sites and all below them, in program order."""
    stack = list(reversed(sites))
    while stack:
        yield (site := stack.pop())
        stack.extend(reversed(inside(site)))


def sites_of(kind: type, *sites: Site) -> list[Site]:
    """The statements of one kind at these sites and below them, in program order."""
    return [site for site in walk(*sites) if isinstance(site.statement, kind)]


def sites_along(program: Program, path: Path) -> list[Site]:
    """The site that a path leads to, after those around it."""
    sites = [Site(program.body[path[0]], path[:1], known_facts(program))]
    for place in path[1:]:
        sites.append(inside(sites[-1])[place])
    return sites


def site_at(program: Program, path: Path) -> Site:
    """The site that a path leads to."""
    return sites_along(program, path)[-1]


def enclosing_loops(program: Program, site: Site) -> list[Site]:
    """The Maps around a statement, outermost first."""
    return [s for s in sites_along(program, site.path)[:-1] if isinstance(s.statement, Map)]


def siblings(program: Program, site: Site) -> list[Site]:
    """The statement list that holds a site, the site included."""
    if len(site.path) == 1:
        return top_level(program)
    return [s for s in inside(site_at(program, site.path[:-1])) if s.frames == site.frames]


def onwards(program: Program, site: Site) -> list[Site]:
    """A site and those after it in its statement list, which for an Alloc is its scope."""
    return [each for each in siblings(program, site) if each.path >= site.path]


def with_inner(statement: Stmt, change: Callable[[int, Stmt], Iterable[Stmt]]) -> Stmt:
    """A statement with `change(place, old)` instead of each statement directly below it."""
    places = itertools.count()
    return with_bodies(
        statement, lambda body: [s for old in body for s in change(next(places), old)]
    )


def splice(program: Program, path: Path, statements: Iterable[Stmt], count: int = 1) -> Program:
    """Put `statements` in place of the `count` neighbours that start at `path`."""

    def change(rest: Path, place: int, old: Stmt) -> Iterable[Stmt]:
        if len(rest) > 1:
            return [with_inner(old, partial(change, rest[1:])) if place == rest[0] else old]
        return statements if place == rest[0] else [] if 0 < place - rest[0] < count else [old]

    return program.with_body(s for each in enumerate(program.body) for s in change(path, *each))


def find_loop(program: Program, name: str) -> Site:
    """The loop called `"i"`, or `"i#1"` for the second of that name."""
    return _find(program, Map, "loop", name)


def names_a_loop(program: Program, name: str) -> bool:
    """Whether some loop is called this, with or without its `#1`."""
    return name.partition("#")[0].strip() in _paths_by_name(program, Map)


def find_store(program: Program, name: str) -> Site:
    """The one store to `"T"`, or `"T#1"` for the second."""
    return _find(program, Store, "store", name)


def find_alloc(program: Program, name: str) -> Site:
    """The Alloc of the temporary `"T"`, or `"T#1"` for the second of that name."""
    return _find(program, Alloc, "temporary", name)


def find_call(program: Program, name: str) -> Site:
    """The call whose first output is `"T"`, or `"T#1"` for the second such."""
    return _find(program, Call, "call", name)


def name_of(program: Program, site: Site) -> str:
    """The shortest name that finds a loop, a store, an Alloc or a Call."""
    name = _plain_name(site.statement)
    paths = _paths_by_name(program, type(site.statement))[name]
    return name if len(paths) == 1 else f"{name}#{paths.index(site.path)}"


def _find(program: Program, kind: type, noun: str, name: str) -> Site:
    paths = _paths_by_name(program, kind)
    plain, numbered, number = (part.strip() for part in name.partition("#"))
    found = paths.get(plain, [])
    if not numbered and len(found) == 1:
        return site_at(program, found[0])
    if number in map(str, range(len(found))):
        return site_at(program, found[int(number)])
    choices = [
        f"{each}#{place}" if len(paths[each]) > 1 else each
        for each in ([plain] if found else paths)
        for place in range(len(paths[each]))
    ]
    listed = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    problem = f"{name!r} names more than one {noun}" if found and not numbered else ""
    hint = f"choose from {listed}" if choices else "the program has none"
    raise Refused(f"{problem or f'there is no {noun} {name!r}'}; {hint}")


def _paths_by_name(program: Program, kind: type) -> dict[str, list[Path]]:
    paths: dict[str, list[Path]] = {}
    for place, statement in enumerate(program.body):
        for name, path in _named_within(statement, kind):
            paths.setdefault(name, []).append((place, *path))
    return paths


@memoized
def _named_within(statement: Stmt, kind: type) -> tuple[tuple[str, Path], ...]:
    sites = walk(Site(statement, (), ()))
    return tuple((_plain_name(s.statement), s.path) for s in sites if isinstance(s.statement, kind))


def _plain_name(statement: Stmt) -> str:
    match statement:
        case Map(var):
            return var.name
        case Store(tensor) | Alloc(tensor):
            return tensor.name
        case Call(function, _, outputs):
            return outputs[0].name if outputs else function
    raise TypeError(f"a {type(statement).__name__} has no name")
