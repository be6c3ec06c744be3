"""Giving each temporary the least scope and size that will do."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from loopfold.adt import Alloc, Program, Stmt, Tensor
from loopfold.translators.analyses.bounding_boxes import box_around
from loopfold.translators.analyses.dataflow import common_frames, first_carrier, is_exposed
from loopfold.translators.analyses.lifetimes import Lifetime, temporaries
from loopfold.translators.analyses.sites import Frames, Path
from loopfold.translators.rewrites.editing.edits import edited
from loopfold.translators.rewrites.rewrite import primitive
from loopfold.translators.rewrites.storage.buffers import Buffer, redirected


@primitive
def shrink_buffers(program: Program) -> Program:
    """Move each temporary into the innermost loop it can, and cut it down to what is used there.

    Law: a temporary that carries no value from one iteration to the next may be made anew in each,
    and needs room only for the elements that one iteration touches.

    >>> p = lf.parse('''
    ... def f(A: f32[N, M], C: Out[f32[N, M]]):
    ...     E = empty(f32[N, M])
    ...     S = empty(f32[N])
    ...     for i in range(N):
    ...         S[i] = 0.0
    ...         for j in range(M):
    ...             E[i, j] = exp(A[i, j])
    ...             S[i] += E[i, j]
    ...         for k in range(M):
    ...             C[i, k] = E[i, k] / S[i]
    ... ''').unwrap()
    >>> print(lf.shrink_buffers()(p).unwrap())
    def f(A: f32[N, M], C: Out[f32[N, M]]):
        for i in range(N):
            S = empty(f32)
            S[()] = 0.0
            E = empty(f32[M])
            for j in range(M):
                E[j] = exp(A[i, j])
                S[()] += E[j]
            for k in range(M):
                C[i, k] = E[k] / S[()]

    It never refuses. A temporary that nothing uses goes. One that a Call uses keeps its shape, an
    axis whose index is checked at run time keeps its size, and shared memory keeps its place.
    """
    return shrunk(program, temporaries(program))


def shrunk(program: Program, lives: Iterable[Lifetime]) -> Program:
    """The program with these temporaries sunk and cut down."""
    arrivals: dict[Path, list[Stmt]] = {}
    users: dict[Path, dict[Tensor, Buffer]] = {}
    gone: set[Path] = set()
    for life in lives:
        old, site = life.tensor, life.alloc
        assert site
        if not life.uses:
            gone.add(site.path)
            continue
        scope = site.alloc.scope
        frames = site.frames if scope == "shared" else _least_scope(life, site.frames)
        box = box_around(old, life.uses, frames)
        if box.shape == old.shape or any(use.indices is None for use in life.uses):
            new = old
        else:
            new = Tensor(old.name, old.dtype, box.shape)
            for use in life.uses:
                users.setdefault(use.site.path, {})[old] = Buffer(new, box)
        is_deeper = len(frames) > len(site.frames)
        if is_deeper or new is not old:
            place = life.uses[0].site.holder_in(frames) if is_deeper else site.path
            arrivals.setdefault(place, []).append(Alloc(new, scope))
            gone.add(site.path)
    edits = (
        (path, partial(_changed, arrivals.get(path, []), users.get(path, {}), path in gone))
        for path in {*gone, *arrivals, *users}
    )
    return edited(program, edits)


def _changed(
    allocs: Sequence[Stmt], buffers: Mapping[Tensor, Buffer], is_gone: bool, statement: Stmt
) -> list[Stmt]:
    return [*allocs] if is_gone else [*allocs, redirected(statement, buffers, inner=False)]


def _least_scope(life: Lifetime, home: Frames) -> Frames:
    frames = common_frames(*(use.site for use in life.uses))
    if len(frames) > len(home) and is_exposed(life.uses, frames):
        return frames[: first_carrier(life.uses, frames, len(home))]
    return frames
