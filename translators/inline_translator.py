"""The InlineTranslator: temporaries substituted into their readers, in any family of trees.

    c = (a, b)
    d = (c, e)        becomes        f = (((a, b), e), (a, b))
    f = (d, c)

A *run* is a stretch of adjacent stores. A store is inlined when all its readers are in its run and
are sure to get its value, and nothing that it reads is overwritten before the last of them. A value
is shared and never copied, so a pass takes time in proportion to the stores that it reads.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import inf
from typing import Any, NamedTuple, assert_never

from returns.result import Result

from loopfold.adt import Refusal, Step, fold, postorder, transform
from loopfold.adt.tree import with_children
from loopfold.translators.strategies.progress import settled
from loopfold.translators.strategies.strategy import Rewrite, checked


class Place(NamedTuple):
    """A variable, or an element of a tensor. Different tensors have different names.

    Two places of one `base` are the same element just if their offsets are equal, as `T[i]` and
    `T[i + 1]` are not. Places of different bases may or may not be, and None is like no other base.
    """

    tensor: Hashable
    base: Hashable | None = ()
    offset: Hashable = ()


@dataclass(frozen=True, slots=True)
class Sequential:
    """A node whose children run one after another. Its `rebuild` takes any number of them."""


@dataclass(frozen=True, slots=True)
class Stores:
    """A node that writes its last child to a place."""

    place: Place


@dataclass(frozen=True, slots=True)
class Loads:
    """A node that reads a place."""

    place: Place


@dataclass(frozen=True, slots=True)
class Declares:
    """A node that introduces a temporary."""

    tensor: Hashable


@dataclass(frozen=True, slots=True)
class Uses:
    """A node that must not be moved or repeated, and the tensors that it uses in any other way."""

    tensors: tuple[Hashable, ...] = ()


Role = Sequential | Stores | Loads | Declares | Uses | None
"""What a node does. None is for one that only computes, or only holds statements."""
View = Callable[[Any], Role]


@dataclass(frozen=True, slots=True)
class InlineTranslator(Rewrite):
    """A strategy that substitutes temporaries into the adjacent stores that read them.

    `view` gives the role of each node. The temporaries are the declared tensors or, if `outputs` is
    given, all but those. A store stays if nothing reads it, if its tensor may carry a value into or
    out of a run of stores, or if one of its operands is overwritten before its last reader.
    """

    view: View
    outputs: Collection[Hashable] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.outputs, str):
            raise TypeError(f"outputs takes several names, as in [{self.outputs!r}]")
        if self.outputs is not None:
            object.__setattr__(self, "outputs", frozenset(self.outputs))

    def __call__(self, tree: Any) -> Result[Any, Refusal]:
        roles: dict[int, tuple[Any, Role]] = {}

        def view(node: Any) -> Role:
            if id(node) not in roles:
                roles[id(node)] = node, _as_role(self.view(node), node)
            return roles[id(node)][1]

        def translate(root: Any) -> Any:
            # A dropped store may have been all that held another in place, so go round again.
            return settled(root, lambda last: _translated(last, view, self.outputs))

        return checked(Step("InlineTranslator", proved=False), translate, tree)


def _as_role(given: object, node: object) -> Role:
    if not isinstance(given, Role):
        raise TypeError(f"a view gives a role or None, not {given!r} for a {type(node).__name__}")
    if isinstance(given, Loads | Stores) and not isinstance(given.place, Place):
        raise TypeError(f"{type(given).__name__} takes a Place, not {given.place!r}")
    return given


@dataclass(frozen=True, slots=True, eq=False)
class _Store:
    """A store that belongs to a run: where it stands in its sequence, and what it touches."""

    node: Any
    position: int
    place: Place
    loads: frozenset[Place]


_Run = Sequence[_Store]
_Writers = dict[_Store, dict[Place, _Store | None]]
"""For each load of each store, another store of the run."""


def _translated(root: Any, view: View, outputs: Collection[Hashable] | None) -> Any:
    parts: dict[int, Sequence[Any]] = {}

    def below(node: Any) -> Sequence[Any]:
        if id(node) not in parts:
            parts[id(node)] = () if isinstance(node, _Store) else _parts(node, view)
        return parts[id(node)]

    nodes = [node for node in postorder(root, below=below) if not isinstance(node, _Store)]
    runs = [run for node in nodes for run in _runs(below(node), view)]
    sources = {store: found for run in runs for store, found in _sources(run).items()}
    temporaries = _temporaries(map(view, nodes), sources, outputs)
    if not temporaries:
        return root
    kept = dict(pair for run in runs for pair in _inlined(run, sources, temporaries, view))
    gone = temporaries - {store.place.tensor for store in kept}

    def is_needed(part: Any) -> bool:
        return part is not None and _declared(part, view) not in gone

    def rebuilt(node: Any, children: list[Any]) -> Any:
        if isinstance(node, _Store):
            return kept.get(node)
        is_sequence = isinstance(view(node), Sequential)
        return with_children(node, list(filter(is_needed, children)) if is_sequence else children)

    return fold(root, rebuilt, below=below)


# Finding the runs


def _parts(node: Any, view: View) -> Sequence[Any]:
    """A node's children, with a _Store in place of each that belongs to a run."""
    children: Sequence[Any] = node.children()
    if not isinstance(view(node), Sequential):
        return children
    return [_as_store(child, position, view) or child for position, child in enumerate(children)]


def _as_store(node: Any, position: int, view: View) -> _Store | None:
    """None for another statement, and for a store whose operands do more than load and compute."""
    if not isinstance(role := view(node), Stores):
        return None
    *address, value = node.children()
    address = [part for part in address if not _is_target(part, role.place, view)]
    roles = [(part, view(part)) for part in postorder(*address, value)]
    if not all(isinstance(inner, Loads | None) for _, inner in roles):
        return None
    loads = (_located(r.place, part.children(), view) for part, r in roles if isinstance(r, Loads))
    return _Store(node, position, _located(role.place, address, view), frozenset(loads))


def _located(place: Place, address: Sequence[Any], view: View) -> Place:
    """The place, which may be any in its tensor where the address is itself read from memory."""

    def is_load(node: Any) -> bool:
        return isinstance(view(node), Loads)

    parts = postorder(*address, below=lambda node: () if is_load(node) else node.children())
    return Place(place.tensor, None) if any(map(is_load, parts)) else place


def _runs(parts: Sequence[Any], view: View) -> Iterator[_Run]:
    statements = (p for p in parts if isinstance(p, _Store) or _declared(p, view) is None)
    for are_stores, group in groupby(statements, lambda part: isinstance(part, _Store)):
        if are_stores:
            yield list(group)


def _declared(node: Any, view: View) -> Hashable | None:
    """The tensor of a declaration that does nothing else."""
    match view(node):
        case Declares(tensor) if not node.children():
            return tensor
    return None


# Following values through a run


def _nearest_writers(stores: Iterable[_Store]) -> _Writers:
    """For each load, the last store before its own that may write its place."""
    latest: dict[Hashable, _Store] = {}
    # For each tensor: its stores since their base last changed, by offset, and the one before them.
    streaks: dict[Hashable, tuple[dict[Hashable, _Store], _Store | None]] = {}

    def continues_streak(place: Place) -> bool:
        last = latest.get(place.tensor)
        return last is not None and place.base is not None and place.base == last.place.base

    def writer(place: Place) -> _Store | None:
        if not continues_streak(place):
            return latest.get(place.tensor)
        by_offset, before = streaks[place.tensor]
        return by_offset.get(place.offset, before)

    writers: _Writers = {}
    for store in stores:
        writers[store] = {place: writer(place) for place in store.loads}
        tensor, _, offset = store.place
        if not continues_streak(store.place):
            streaks[tensor] = {}, latest.get(tensor)
        latest[tensor] = streaks[tensor][0][offset] = store
    return writers


def _sources(run: _Run) -> _Writers:
    """For each load, the store whose value it is sure to get, or None."""

    def if_sure(place: Place, writer: _Store | None) -> _Store | None:
        return writer if writer and writer.place == place and place.base is not None else None

    return {
        store: {place: if_sure(place, writer) for place, writer in writers.items()}
        for store, writers in _nearest_writers(run).items()
    }


def _temporaries(
    roles: Iterable[Role], sources: _Writers, outputs: Collection[Hashable] | None
) -> set[Hashable]:
    """The tensors of which nothing is seen but by loads that know their source."""
    declared: set[Hashable] = set()
    seen = {place.tensor for each in sources.values() for place in each if each[place] is None}
    for role in roles:
        match role:
            case Declares(tensor):
                declared.add(tensor)
            case Loads(place) | Stores(place):
                seen.add(place.tensor)
            case Uses(tensors):
                seen.update(tensors)
            case Sequential() | None:
                pass
            case _:
                assert_never(role)
    stored = {store.place.tensor for store in sources}
    return (stored & declared if outputs is None else stored - set(outputs)) - seen


# Substituting


def _inlined(
    run: _Run, sources: _Writers, temporaries: set[Hashable], view: View
) -> Iterator[tuple[_Store, Any]]:
    """The stores that stay, each with the values of the others put in."""
    last_reader = {source: store.position for store in run for source in sources[store].values()}
    overwriters = _nearest_writers(reversed(run))
    values: dict[_Store | None, Any] = {}
    good_until: dict[_Store | None, float] = {}
    for store in run:
        known = {at: values[source] for at, source in sources[store].items() if source in values}
        node = _substituted(store, known, view) if known else store.node
        limit = inf
        for place, source in sources[store].items():
            overwriter = overwriters[store][place]
            limit = min(limit, good_until.get(source, overwriter.position if overwriter else inf))
        is_read_in_time = store in last_reader and last_reader[store] <= limit
        if is_read_in_time and store.place.tensor in temporaries:
            values[store], good_until[store] = node.children()[-1], limit
        else:
            yield store, node


def _substituted(store: _Store, known: dict[Place, Any], view: View) -> Any:
    def value_of(node: Any) -> Any:
        match view(node):
            case Loads(place):
                return known.get(place)
        return None

    *address, value = store.node.children()
    address = [p if _is_target(p, store.place, view) else transform(p, value_of) for p in address]
    return with_children(store.node, [*address, transform(value, value_of)])


def _is_target(part: Any, place: Place, view: View) -> bool:
    """Some families write the variable that a store sets as they would a load of it."""
    return view(part) == Loads(place) and not part.children()
