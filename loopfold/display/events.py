"""The loads and stores of a small run, one by one."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, assert_never

from loopfold.adt import Alloc, Barrier, Call, If, Map, Program, Refused, Store, Tensor, Var, While
from loopfold.backends.sizes import evaluate, values_of
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.sites import Frames, Loop, Path, Site, inside, top_level
from loopfold.translators.analyses.variables import loads_in

_MOST_STEPS = 50_000
Element = tuple[int, ...]


class Copy(NamedTuple):
    """A tensor. A temporary inside loops is another one at each of their iterations."""

    tensor: Tensor
    home: Path = ()
    iteration: tuple[tuple[Var, int], ...] = ()


Visit = tuple[Copy, Element]


class Event(NamedTuple):
    """One access at one iteration, and the element that it comes to."""

    visit: Visit
    access: Access
    values: Mapping[Var, int]


def events(program: Program, chosen: list[Access], sizes: Mapping[Var, int]) -> Iterator[Event]:
    """Go through the loops in their sequential order, with no data."""
    wanted = {a.site.path[:depth] for a in chosen for depth in range(1, len(a.site.path) + 1)}
    steps = iter(range(_MOST_STEPS))

    def run(sites: Iterable[Site], depth: int, values: Mapping[Var, int]) -> Iterator[Event]:
        if next(steps, None) is None:
            raise Refused("there are too many iterations to draw; pass smaller sizes")
        for site in sites:
            if site.path not in wanted or not _may_hold(site.frames[depth:], values):
                continue
            for access in chosen:
                guards = access.frames[len(site.frames) :]
                if access.site.path == site.path and _may_hold(guards, values):
                    visit = _copy(access, values), values_of(access.indices or (), values)
                    yield Event(visit, access, values)
            below = inside(site)
            match statement := site.statement:
                case Map(var, start, stop):
                    for value in range(*values_of((start, stop), values)) if below else ():
                        yield from run(below, len(site.frames), {**values, var: value})
                case While():
                    raise Refused("the iterations of a While depend on the data")
                case If() | Store() | Alloc() | Call() | Barrier():
                    yield from run(below, len(site.frames), values) if below else ()
                case _:
                    assert_never(statement)

    return run(top_level(program), 0, sizes)


def _copy(access: Access, values: Mapping[Var, int]) -> Copy:
    if access.home is None:
        return Copy(access.tensor)
    iteration = tuple((loop.var, values[loop.var]) for loop in access.home.loops)
    return Copy(access.tensor, access.home.path, iteration)


def _may_hold(frames: Frames, values: Mapping[Var, int]) -> bool:
    return all(isinstance(f, Loop) or loads_in(f) or evaluate(f, values) for f in frames)
