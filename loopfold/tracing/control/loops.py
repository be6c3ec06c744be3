"""Capturing one loop: its body runs on a symbolic step, and again until what it carries settles."""

import itertools
import sys
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

from loopfold.adt import index
from loopfold.adt.index import TRUE
from loopfold.tracing.changes import Extension
from loopfold.tracing.control.either import either
from loopfold.tracing.control.growing import Added, Appending, Growing
from loopfold.tracing.control.iterables import Steps
from loopfold.tracing.control.junctions import Junction, Key
from loopfold.tracing.control.places import UNBOUND, Place, Snapshot
from loopfold.tracing.operations import Block, Branch, Repeat
from loopfold.tracing.partial_containers import Log
from loopfold.tracing.python_arithmetic import both
from loopfold.tracing.recording import Recording, TooLong
from loopfold.tracing.sizes import Uncapturable
from loopfold.tracing.symbolic_numbers import expression, number
from loopfold.translators.analyses.sites import Loop
from loopfold.translators.analyses.variables import loads_in

_MOST_BODIES = 6


class Site(NamedTuple):
    """A loop in the source."""

    file: str
    line: int
    column: int
    variable: str


@dataclass(frozen=True, slots=True)
class Variables:
    """What a loop's text says of its variables."""

    mentioned: Any
    """A function whose closure holds them all."""
    changed: list[Place]
    needed: list[Place]
    """Those that a step may read from the step before."""
    kept: list[Place]
    """Those that may be read after the loop."""
    lists: list[Place]
    """Those that may be lists which it appends to."""
    more: Place


class _Path(NamedTuple):
    """One run through the body."""

    block: Block
    values: dict[Place, Any]
    added: list[Added]


class CapturedLoop:
    """Gives the body its item as often as it must be traced, and then records the loop."""

    def __init__(
        self,
        recording: Recording,
        site: Site,
        steps: Steps,
        variables: Variables,
        is_entered: bool,
        in_place: bool,
    ) -> None:
        self._recording, self._site, self._steps = recording, site, steps
        self._variables, self._is_entered = variables, is_entered
        self._lists = [found for place in variables.lists for found in self._growing(place)]
        self._logs: list[Log] = []
        self._before = Snapshot([variables.mentioned, variables.more.holder, recording.flow.shared])
        self._junction = Junction(recording, self._before, site, in_place)
        self._ranges = [
            Loop(
                recording.variable(site.variable, site), steps.first, index.add(steps.first, count)
            )
            for count in steps.counts
        ]
        self._taken = [number(recording.symbols, index.subtract(v, n)) for v, n, _ in self._ranges]
        self._needed = dict.fromkeys(variables.needed)
        self._arrivals: list[dict[Place, list[Key]]] = [{}]
        """The kinds of value that each path has brought, the one from before the loop first."""

    def _growing(self, place: Place) -> Iterator[tuple[Growing, Appending]]:
        """A list that nothing else refers to can be replaced by a stand-in."""
        if type(place.get()) is list and sys.getrefcount(place.get()) == 2:
            place.set(Growing(self._recording, place.get(), self._site))
        if type(found := place.get()) is Growing and found.block is self._recording.block:
            yield found, self._append_to(found)

    def _append_to(self, growing: Growing) -> Appending:
        may_stop = self._variables.more in self._variables.changed
        growing.appending = Appending(self._recording, self._steps.counts, may_stop)
        return growing.appending

    def adopt(self, log: Log) -> None:
        """Take on a list from outside, from the next run through the body. This one is void."""
        log.tail = []
        self._logs.append(log)

    def _open_logs(self) -> None:
        for log in (log for log in self._logs if type(log.tail) is list):
            log.tail = Growing(self._recording, [], self._site)
            self._lists.append((log.tail, appending := self._append_to(log.tail)))
            self._recording.flow.shared.append(appending.count)

    def __iter__(self) -> Iterator[Any]:
        recording, junction, outer = self._recording, self._junction, self._recording.block
        for place in (*self._needed, *(() if self._is_entered else self._variables.kept)):
            self._admit_first(place)
        while True:
            self._open_logs()
            layout, loans, constants = self._layout(), len(recording.loans), {*recording.constants}
            body = recording.open(*self._ranges)
            paths = yield from self._paths(body)
            for path in paths:
                recording.move_to(path.block)
                carried = (p for p in path.values if p in self._needed or p in self._variables.kept)
                self._arrivals.append({p: junction.slot(p).admit(path.values[p]) for p in carried})
            recording.move_to(outer)
            if layout == self._layout() and constants <= recording.constants.keys():
                break
            del recording.loans[loans:]
        self._record(body, paths)

    def _admit_first(self, place: Place) -> None:
        self._arrivals[0][place] = self._junction.slot(place).admit(place.get())

    def _layout(self) -> object:
        slots = [(p, self._junction.slots[p].layout()) for p in self._needed]
        return slots, self._states(), len(self._logs)

    def _states(self) -> list[dict[Place, Key]]:
        """The combinations of arrays and objects that a step may start with. Each gets a body."""
        slots, first = self._junction.slots, self._arrivals[0]
        split = [place for place in self._needed if slots[place].splits]
        found = dict.fromkeys(
            state
            for arrival in self._arrivals
            for state in itertools.product(
                *(map(slots[p].resolved, arrival.get(p, first[p])) for p in split)
            )
        )
        if len(found) > _MOST_BODIES:
            raise TooLong("a loop moves its arrays among its variables in too many ways")
        return [dict(zip(split, state, strict=True)) for state in found]

    def _paths(self, body: Block) -> Any:
        recording, variables = self._recording, self._variables
        recording.forget_contents()
        cases = {place: self._junction.slots[place].cases(copied=True) for place in self._needed}
        paths = []
        for state in self._states():
            condition = reduce(both, [TRUE, *(cases[p][key][0] for p, key in state.items())])
            if state:
                recording.record(Branch(condition, recording.open(condition), Block()), body)
            for place, found in cases.items():
                possible = [found[state[place]]] if place in state else [*found.values()]
                place.set(either(recording, possible))
            variables.more.set(True)
            for _, appending in self._lists:
                appending.start_step()
            block = recording.block
            yield self._steps.item(*self._taken)
            recording.expect_in(block)
            values = {p: p.get() for p in (*self._needed, *variables.kept, variables.more)}
            for place, value in self._before.undo().items():
                if any(place.holder is table for table in recording.flow.tables):
                    raise Uncapturable("a loop changes the list that it runs over")
                if place not in values and place not in variables.changed:
                    # An item of a list, or a helper's nonlocal.
                    self._needed[place], values[place] = None, value
            kept = partial(self._objects_kept, values)
            added = [appending.end_step(kept) for _, appending in self._lists]
            paths.append(_Path(block, values, added))
            recording.move_to(body)
        recording.move_to(self._junction.home)
        for place in [place for place in self._needed if place not in self._arrivals[0]]:
            self._admit_first(place)
        return paths

    def _objects_kept(self, values: dict[Place, Any]) -> Container[int]:
        return self._before.objects | Snapshot(values.values()).objects

    def _record(self, body: Block, paths: Sequence[_Path]) -> None:
        recording, junction, more = self._recording, self._junction, self._variables.more
        flags = more.get(), *(path.values[more] for path in paths)
        stops = not self._ranges or any(flag is not True for flag in flags)
        if stops:
            self._admit_first(more)
        loans = len(recording.loans)
        junction.arrive({place: place.get() for place in self._arrivals[0]})
        first_loans = recording.loans[loans:]
        self._fill_slots(paths, stops)
        # What no step passes on is no longer the array that it started as.
        ended = [x for x in first_loans if self._is_entered and not junction.is_passed_on(x.copy)]
        recording.loans = [x for x in recording.loans if not any(x is each for each in ended)]
        junction.pass_on_loans()
        lasting = [x for x in (*recording.loans, *ended) if all(map(junction.is_outer, x[:2]))]
        recording.check_unshared(body.written, lasting)
        going = expression(junction.slots[more].read()) if stops else None
        operation = Repeat(body, self._ranges[-1] if self._ranges else None, going, self._site.line)
        for over in self._ranges[-2::-1]:
            operation = Repeat(Block(operations=[operation]), over, going, self._site.line)
        recording.record(self._guarded(operation))
        self._leave(paths)
        for growing, appending in self._lists:
            growing.parts += appending.rows()
            growing.appending = None
        for log in self._logs:
            log.added.append(Extension(log.tail))
            log.tail = None

    def _guarded(self, loop: Repeat) -> Repeat | Branch:
        """After a doubt, a count from memory may be so large that the loop would never end."""
        frames = self._recording.symbols.frames
        claims = [claim for claim in frames if not isinstance(claim, Loop) and loads_in(claim)]
        if loop.more is None and claims and any(map(loads_in, self._steps.counts)):
            return Branch(reduce(both, claims), Block(operations=[loop]), Block())
        return loop

    def _fill_slots(self, paths: Sequence[_Path], stops: bool) -> None:
        recording, junction, more = self._recording, self._junction, self._variables.more
        lists = [appending for _, appending in self._lists]
        for place, appending in enumerate(lists):
            appending.make_room(junction, [path.added[place] for path in paths])
        for path in paths:
            recording.move_to(path.block)
            if stops:
                junction.slot(more).admit(path.values[more])
            added = zip(lists, path.added, strict=True)
            moves = [move for each, items in added for move in each.moves(items, self._taken)]
            junction.arrive({p: v for p, v in path.values.items() if p in junction.slots}, moves)
        recording.move_to(junction.home)

    def _leave(self, paths: Sequence[_Path]) -> None:
        """Give each variable what it holds after the loop."""
        junction, variables = self._junction, self._variables
        last = self._arrivals[-len(paths) :]
        for place in variables.changed:
            place.set(UNBOUND)
        for place, slot in junction.slots.items():
            is_dead = place in variables.changed and place not in variables.kept
            if is_dead or place is variables.more:
                continue
            first, *others = (path.values[place] for path in paths)
            if not self._is_entered:
                place.set(slot.read())
            elif junction.outlives(first) and all(x is first for x in others):
                place.set(first)
            else:
                place.set(slot.read(among=[key for arrival in last for key in arrival[place]]))
