"""Reverse mode: each statement becomes a forward sweep and a backward sweep.

The forward sweep does what the statement does, and keeps what the backward one will need. The
backward sweep starts from the memory that the forward one left. It moves the adjoints of what the
statement wrote to the adjoints of what it read, and may spoil whatever the statement wrote.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, assert_never

from loopfold.adt import (
    Alloc,
    Barrier,
    Body,
    Call,
    Const,
    DType,
    Expr,
    If,
    Load,
    Map,
    Stmt,
    Store,
    Tensor,
    While,
    index,
)
from loopfold.adt.nesting import allocated, bodies_of, statements_in
from loopfold.translators.analyses.accesses import Access, reads, writes
from loopfold.translators.analyses.nests import nested
from loopfold.translators.analyses.sites import Frames, Loop, framed_bodies
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.derivatives import memory
from loopfold.translators.derivatives.activity import is_inexact
from loopfold.translators.derivatives.calls import call_adjoint, spelled_out, without_idle_nans
from loopfold.translators.derivatives.chain_rule import pulled_back
from loopfold.translators.derivatives.extremes import extreme_of, shared_among_ties
from loopfold.translators.derivatives.gathers import backwards
from loopfold.translators.derivatives.idleness import DROP_A_NAN, DROP_AN_OPERAND, idle_tensors
from loopfold.translators.derivatives.nests import Builder, needed


class Sweeps(NamedTuple):
    """The two halves of a derivative. The backward one may use the Allocs of the forward one."""

    forward: list[Stmt]
    backward: list[Stmt]


class Reverse:
    """The rule for each kind of statement."""

    def __init__(
        self, body: Sequence[Stmt], of: Tensor, adjoints: dict[Tensor, Tensor], build: Builder
    ):
        self.adjoints, self._build = adjoints, build
        self._idle = idle_tensors(body, of, adjoints, DROP_AN_OPERAND)
        self._may_hide_nans = idle_tensors(body, of, adjoints, DROP_A_NAN)
        self._stores = Counter(s.tensor for s in statements_in(body) if isinstance(s, Store))

    def statement(self, statement: Stmt, frames: Frames) -> Sweeps:
        """The sweeps of one statement, which stands inside some loops and guards."""
        if self.adjoints.keys().isdisjoint(writes(statement)):
            return Sweeps([statement], [])
        match statement:
            case Store():
                return self._store(statement, frames)
            case If(cond):
                both = (self.replay(arm, (*frames, fact)) for arm, fact in framed_bodies(statement))
                return self._from_before(statement, [If(cond, *both)], frames)
            case Map():
                return self._map(statement, frames)
            case While():
                return self._while(statement, frames)
            case Call():
                return self._call(statement, frames)
            case Alloc() | Barrier():
                return Sweeps([statement], [])
        assert_never(statement)

    def _store(self, store: Store, frames: Frames) -> Sweeps:
        """`T[x] = e` hands `dT[x]` to the loads of `e`. The value that it replaced gets nothing."""
        tensor, at, adjoint = store.tensor, store.indices, self.adjoints[store.tensor]
        own, g = Load(tensor, at), Load(adjoint, at)
        first: list[Stmt] = []
        if may_alias := any(x.tensor is tensor and x is not own for x in loads_in(store.value)):
            held = self._build.tensor("g", tensor.dtype)
            first, g = [Alloc(held), Store(held, (), g)], held[()]
        is_final = self._stores[tensor] == 1 and tensor not in reads(store)
        y = own if is_final else store.value
        gains = pulled_back(store.value, y, g, self.adjoints, tensor in self._idle)
        left = gains.pop(own).or_zero() if own in gains else Const(0, tensor.dtype)
        clear: list[Stmt] = [] if left is g else [Store(adjoint, at, left)]
        handed = [gain.added_to(self.adjoints[x.tensor], x.indices) for x, gain in gains.items()]
        backward = [*first, *clear, *handed] if may_alias else [*handed, *clear]
        return Sweeps([store], backward) if is_final else self._from_before(store, backward, frames)

    def statements(self, body: Iterable[Stmt], wanted: Iterable[Tensor], frames: Frames) -> Sweeps:
        """A list is undone last statement first. Going forward, it makes only what is `wanted`."""
        parts, live = list[Sweeps](), set(wanted)
        for statement in reversed(listed := list(body)):
            forward, backward = self.statement(statement, frames)
            live |= reads(Body(backward))
            allocs = [s for s in forward if isinstance(s, Alloc)]
            work = Body(s for s in forward if not isinstance(s, Alloc))
            forward = [*allocs, *needed(work.statements, live & writes(work))]
            live |= reads(Body(forward))
            parts.append(Sweeps(forward, backward))
        whole = Sweeps([], [])
        awaited: dict[Tensor, list[Access]] = {}  # What the backward sweeps so far will read.
        for forward, backward in reversed(parts):
            both = [*forward, *backward]
            at_risk = [read for t in writes(Body(both)) for read in awaited.get(t, ())]
            slabs = memory.slabs_of(both, memory.spoiled(at_risk, both, frames), frames)
            kept = memory.copies(slabs, self._build)
            whole.forward.extend([*kept.allocs, *kept.save, *forward])
            whole.backward[:0] = undo = [*backward, *kept.restore]
            for slab in (slab for slab in slabs if slab == memory.whole(slab.tensor)):
                del awaited[slab.tensor]
            for use in memory.uses(undo, frames):
                if not (use.writes or use.tensor in self.adjoints.values()):
                    awaited.setdefault(use.tensor, []).append(use)
        for local in allocated(listed):
            if local in self.adjoints:
                whole.backward[:0] = self._build.zeros(self.adjoints[local])
        return whole

    def replay(self, body: Iterable[Stmt], frames: Frames) -> list[Stmt]:
        """Both sweeps of a list, for the sake of the adjoints alone. Temporaries are made again."""
        return self._joined(self.statements(body, (), frames))

    def _joined(self, sweeps: Sweeps) -> list[Stmt]:
        both = [*sweeps.forward, *sweeps.backward]
        return needed(both, writes(Body(both)) & {*self.adjoints.values()})

    def _from_before(self, statement: Stmt, block: list[Stmt], frames: Frames) -> Sweeps:
        """Sweeps whose backward half is a block that needs the memory as the statement found it."""
        state = memory.spoiled_inputs(block, statement, frames)
        kept = memory.copies(memory.slabs_of([statement], state, frames), self._build)
        return Sweeps([*kept.allocs, *kept.save, statement], [*kept.restore, *block])

    def _map(self, loop: Map, frames: Frames) -> Sweeps:
        """A loop is undone last iteration first."""
        if extreme := extreme_of(loop):
            return Sweeps(*shared_among_ties(loop, extreme, self.adjoints, self._build, frames))
        inner = (*frames, Loop.of(loop))
        if trip_count(loop) == 1:
            return self._from_before(loop, [loop.with_body(self.replay(loop.body, inner))], frames)
        if loads_in(loop.start) or loads_in(loop.stop):
            return self._with_named_ends(loop, frames)
        sweeps = self.statements(loop.body, (), inner)
        is_bare = len(loop.body) == 1 and not any(isinstance(s, Alloc) for s in sweeps.forward)
        if is_bare and memory.outlives_loop(sweeps.backward, loop, frames):
            return Sweeps([loop], backwards(loop, sweeps.backward, frames))
        step = self._joined(sweeps)
        state = memory.state_of(step, loop, frames)
        if memory.is_time_loop(loop, memory.slabs_of(loop.body, state, inner), frames):
            return self._with_checkpoints(loop, step, state, frames)
        return self._with_tape(loop, step, state, frames)

    def _with_tape(self, loop: Map, step: list[Stmt], state: set[Tensor], frames: Frames) -> Sweeps:
        """Each iteration keeps the state that it overwrites, and is later replayed from that."""
        inner = (*frames, tape := Loop.of(loop))
        slabs = memory.slabs_of(loop.body, state, inner)
        kept = memory.copies(slabs, self._build, tape)
        # The replay overwrites a slab once more, and the iteration before may not put it back.
        replayed = writes(Body(step))
        is_left = any(memory.moves_with(s, loop.var) and s.tensor in replayed for s in slabs)
        undo = [*kept.restore, *step, *(kept.restore if is_left else ())]
        forward = loop.with_body([*kept.save, *loop.body])
        return Sweeps([*kept.allocs, forward], backwards(loop, undo, frames))

    def _with_checkpoints(
        self, loop: Map, step: list[Stmt], state: set[Tensor], frames: Frames
    ) -> Sweeps:
        """Keep the state once a segment. Going backward, each is run again, with a tape.

        A tensor that the loop walks through is kept a row at a time, and not whole each segment.
        """
        advance = bodies_of(*needed([loop], state))[0]
        carried = state | memory.state_of(advance, loop, frames)
        steps = Loop.of(loop)
        slabs = memory.slabs_of(loop.body, carried, (*frames, steps))
        walking = [slab for slab in slabs if memory.walks(slab, loop.var)]
        rows = memory.copies(walking, self._build, steps)
        outer, inner = memory.segments(loop, self._build.var(f"{loop.var.name}_segment"))
        kept = memory.copies(memory.slabs_of([loop], carried, frames, walking), self._build, outer)
        segment, within = Map(*inner, "serial", advance), (*frames, outer)
        again = self._with_tape(segment, step, state, within)
        forward = Map(*outer, "serial", [*kept.save, segment.with_body([*rows.save, *loop.body])])
        rewind = backwards(segment, rows.restore, within)
        undo = [*rewind, *kept.restore, *again.forward, *again.backward, *rewind]
        return Sweeps([*rows.allocs, *kept.allocs, forward], backwards(forward, undo, frames))

    def _with_named_ends(self, loop: Map, frames: Frames) -> Sweeps:
        """The size of a tape cannot be read from memory, but it can hold a loop's variable."""
        ends: list[Expr] = []
        lets: list[Loop] = []
        for end in (loop.start, loop.stop):
            if loads_in(end):
                lets.append(Loop(self._build.var(f"{loop.var.name}_end"), end, index.add(end, 1)))
            ends.append(lets[-1].var if loads_in(end) else end)
        named = Map(loop.var, ends[0], ends[1], "serial", loop.body)
        return self._from_before(loop, nested(lets, self.replay([named], (*frames, *lets))), frames)

    def _while(self, loop: While, frames: Frames) -> Sweeps:
        """Once its trips are counted, a While is a Map."""
        trips = self._build.tensor("trips", DType.I64)
        counted = Map(self._build.var("trip"), 0, trips[()], "serial", loop.body)
        (*keeping, _), backward = self._with_named_ends(counted, frames)
        counting = While(loop.cond, [*loop.body, Store(trips, (), trips[()] + 1)])
        return Sweeps([*keeping, *self._build.zeros(trips), counting], backward)

    def _call(self, call: Call, frames: Frames) -> Sweeps:
        """A Call has a rule of its own, or else that of statements which do the same."""
        if (backward := call_adjoint(call, self.adjoints, self._build)) is not None:
            if (y := call.outputs[0]) in self._may_hide_nans and y in self.adjoints:
                backward = without_idle_nans(backward, self.adjoints[y], frames, self._build)
            return Sweeps([call], backward)
        body = spelled_out(call, frames, self._build)
        for local in filter(is_inexact, allocated(statements_in(body))):
            self._idle.add(local)
            self.adjoints[local] = self._build.like(local, f"d_{local.name}")
        return self._from_before(call, self.replay(body, frames), frames)
