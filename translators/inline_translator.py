"""The InlineTranslator: each run of adjacent stores, with its temporaries substituted away.

It reaches nodes only through `children`, `rebuild` and a Dialect, so it serves any family of trees.
It takes time in proportion to the program, since a value is shared and never copied.
"""

from collections.abc import Container, Hashable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from loopfold.adt.tree import Tree, fold, postorder, with_children

T = TypeVar("T", bound=Tree)


class Place(NamedTuple):
    """An element. Two places of one `base` are the same element just if their offsets are equal.

    Places of different bases may or may not be, and a base of None is like no other.
    """

    tensor: Hashable
    base: Hashable | None = ()
    offset: Hashable = ()


class Dialect(Protocol):
    """What the translator has to be told about a family of nodes."""

    def is_sequence(self, node: Any) -> bool:
        """Whether the node's children are statements that run one after another."""

    def stored(self, node: Any) -> Place | None:
        """Where a store writes. Its last child is the value."""

    def loaded(self, node: Any) -> Place | None:
        """Where a load reads."""

    def declared(self, node: Any) -> Hashable | None:
        """The tensor that a declaration introduces."""

    def passed(self, node: Any) -> Sequence[Hashable]:
        """The tensors that a node uses in any other way."""


class _Run(NamedTuple):
    stores: list[Any]
    sources: list[dict[Any, int | None]]
    """For each load of each store, the earlier store of the run whose value it is sure to get."""


def translate(root: T, dialect: Dialect, outputs: Container[Hashable] = ()) -> T:
    """Substitute stores into the later stores of their run that read them, and drop them.

    A store stays if nothing reads it, if its tensor is an output or may carry a value into or out
    of some run, or if one of its operands is overwritten before its last reader.
    """
    while True:
        translated = _Translation(root, dialect, outputs).result()
        if translated is root:
            return root
        root = translated  # A dropped store may have been all that held another in place.


class _Translation:
    def __init__(self, root: Tree, dialect: Dialect, outputs: Container[Hashable]) -> None:
        self._root, self._dialect = root, dialect
        self._nodes = list(postorder(root, below=self._above_stores))
        stored = {place.tensor for node in self._nodes if (place := dialect.stored(node))}
        self._temporaries = {tensor for tensor in stored if tensor not in outputs}

    def result(self) -> Any:
        if not self._temporaries:
            return self._root
        dialect = self._dialect
        runs = {node: list(self._runs(node)) for node in self._nodes if dialect.is_sequence(node)}
        all_runs = [run for each in runs.values() for run in each]
        self._temporaries -= set(self._read_across_runs(all_runs))
        values = {node: [self._inlined(run) for run in each] for node, each in runs.items()}
        gone = self._temporaries - {
            self._place(store).tensor
            for each in values.values()
            for stores in each
            for store in stores
            if store is not None
        }

        def combine(node: Any, children: list[Any]) -> Any:
            if node in values:
                stores = (store for run in values[node] for store in run)
                children = [next(stores) if dialect.stored(c) else c for c in children]
                children = [
                    c for c in children if c is not None and dialect.declared(c) not in gone
                ]
            return node if dialect.stored(node) else with_children(node, children)

        return fold(self._root, combine, below=self._above_stores)

    def _above_stores(self, node: Any) -> Sequence[Any]:
        return () if self._dialect.stored(node) else node.children()

    def _place(self, node: Any) -> Place:
        return cast(Place, self._dialect.stored(node) or self._dialect.loaded(node))

    def _runs(self, sequence: Tree) -> Iterator[_Run]:
        statements = (s for s in sequence.children() if self._dialect.declared(s) is None)
        for are_stores, group in groupby(statements, lambda s: bool(self._dialect.stored(s))):
            if are_stores:
                stores = list(group)
                yield _Run(stores, list(self._sources(stores)))

    def _sources(self, stores: list[Any]) -> Iterator[dict[Any, int | None]]:
        bases: dict[Hashable, Hashable] = {}
        latest: dict[Hashable, dict[Hashable, int]] = {}

        def source(place: Place) -> int | None:
            known = place.base is not None and bases.get(place.tensor) == place.base
            return latest[place.tensor].get(place.offset) if known else None

        for position, store in enumerate(stores):
            places = ((node, self._dialect.loaded(node)) for node in postorder(*store.children()))
            yield {load: source(place) for load, place in places if place}
            tensor, base, offset = self._place(store)
            if base is None or bases.get(tensor) != base:
                bases[tensor], latest[tensor] = base, {}
            latest[tensor][offset] = position

    def _read_across_runs(self, runs: list[_Run]) -> Iterator[Hashable]:
        for node in self._nodes:
            yield from self._dialect.passed(node)
            if place := self._dialect.loaded(node):
                yield place.tensor
        for sources in (sources for run in runs for sources in run.sources):
            yield from (self._place(load).tensor for load, at in sources.items() if at is None)

    def _inlined(self, run: _Run) -> list[Any | None]:
        """Each store with the values of the dropped ones put in, and None for those."""
        last_reader = {
            at: reader for reader, each in enumerate(run.sources) for at in each.values()
        }
        overwritten = list(self._next_writes(run))[::-1]
        values: dict[int | None, Any] = {}
        good_until: dict[int | None, int] = {}
        result = []
        for position, (store, sources) in enumerate(zip(run.stores, run.sources, strict=True)):
            store = _replaced(
                store, {load: values[at] for load, at in sources.items() if at in values}
            )
            limit = min(
                (good_until.get(at, overwritten[position][load]) for load, at in sources.items()),
                default=len(run.stores),
            )
            is_temporary = self._place(run.stores[position]).tensor in self._temporaries
            if is_temporary and position in last_reader and last_reader[position] <= limit:
                values[position], good_until[position] = store.children()[-1], limit
            result.append(None if position in values else store)
        return result

    def _next_writes(self, run: _Run) -> Iterator[dict[Any, int]]:
        """For each store from the last: the next store that may overwrite each of its loads."""
        never = len(run.stores)
        # For each tensor: the next write's base, the writes of that base up to the first of another
        # by offset, and where those two kinds begin.
        ahead: dict[Hashable, tuple[Hashable, dict[Hashable, int], int, int]] = {}

        def next_write(place: Place) -> int:
            base, offsets, first, other = ahead.get(place.tensor, (None, {}, never, never))
            comparable = base is not None and base == place.base
            return offsets.get(place.offset, other) if comparable else first

        for position in reversed(range(never)):
            yield {load: next_write(self._place(load)) for load in run.sources[position]}
            place = self._place(run.stores[position])
            base, offsets, first, other = ahead.get(place.tensor, (None, {}, never, never))
            if base is None or base != place.base:
                offsets, other = {}, first
            offsets[place.offset] = position
            ahead[place.tensor] = place.base, offsets, position, other


def _replaced(store: Any, values: dict[Any, Any]) -> Any:
    def below(node: Any) -> Sequence[Any]:
        return () if node in values else node.children()

    def combine(node: Any, children: list[Any]) -> Any:
        return values[node] if node in values else with_children(node, children)

    return fold(store, combine, below=below) if values else store
