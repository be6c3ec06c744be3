"""From the trace of a whole computation to the program for one chunk of its arrays.

Axes and loops that go together, index for index, form a *dimension*. A dimension is independent if
each of its loops covers it whole, and each statement under one reads and writes only its own place.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from loopfold.adt import (
    Alloc,
    Body,
    Call,
    Const,
    DType,
    Expr,
    Load,
    Map,
    Param,
    Program,
    Stmt,
    Store,
    Tensor,
    Var,
)
from loopfold.adt.index import add, constant
from loopfold.adt.library import works_by_element
from loopfold.adt.nesting import allocated, statements_in
from loopfold.adt.tree import transform
from loopfold.translators.analyses.accesses import accesses
from loopfold.translators.analyses.sites import Site, inside, sites_of, top_level, with_inner
from loopfold.translators.analyses.variables import substitute
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.loops.scans import SCANS

Axis = tuple[Tensor, int]
_ALONG_ONE_AXIS = ("sort", "argsort", *SCANS)


class Dimensions:
    """The dimensions of a trace, at given sizes. Each is named by one of its members."""

    def __init__(self, program: Program, sizes: Mapping[str, int]) -> None:
        self.program, self.sizes = program, sizes
        self._leader: dict[Hashable, Hashable] = {}
        faults: list[tuple[Hashable, str]] = []
        for nest in top_level(program):
            faults += self._join_nest(nest)
            for call in (s for s in statements_in([nest.statement]) if isinstance(s, Call)):
                faults += self._join_call(call)
        given = [param.tensor for param in program.params]
        for tensor in (*given, *allocated(statements_in(program.body))):
            found = [self.of((tensor, axis)) for axis in range(len(tensor.shape))]
            twice = (dimension for dimension in found if found.count(dimension) > 1)
            faults += ((dimension, "it is paired with itself") for dimension in twice)
        self._faults = {self.of(member): why for member, why in reversed(faults)}

    def of(self, member: Hashable) -> Hashable:
        """The dimension of an Axis, or of the loop at a path."""
        passed = []
        while member in self._leader:
            passed.append(member)
            member = self._leader[member]
        self._leader.update(dict.fromkeys(passed, member))
        return member

    def dependence(self, axis: Axis) -> str | None:
        """Why an axis cannot be cut into chunks, or None if it can."""
        return self._faults.get(self.of(axis))

    def extent(self, size: Expr) -> int | None:
        """The value of a size, unless it varies."""
        return constant(substitute(size, self.sizes))

    def _join(self, a: Hashable, b: Hashable) -> None:
        if self.of(a) != self.of(b):
            self._leader[self.of(a)] = self.of(b)

    def _join_nest(self, nest: Site) -> Iterator[tuple[Hashable, str]]:
        loops = sites_of(Map, nest)
        for access in accesses(nest):
            around = {s.loop.var: (s.loop, s.path) for s in loops if s.encloses(access.site)}
            for axis, index in enumerate(access.indices or ()):
                size = self.extent(access.tensor.shape[axis])
                loop, path = around.get(index, (None, ())) if isinstance(index, Var) else (None, ())
                if loop and loop.start is Const(0) and self.extent(loop.stop) == size:
                    self._join((access.tensor, axis), path)
                else:
                    yield (access.tensor, axis), "it is sliced, shifted, reshaped or indexed"
            for var, (_, path) in around.items() if access.writes else ():
                axes = [a for a, index in enumerate(access.indices or ()) if index is var]
                if not axes:
                    yield path, "it is reduced, or moved to another place"
                for axis in axes:
                    self._join((access.tensor, axis), path)

    def _join_call(self, call: Call) -> Iterator[tuple[Hashable, str]]:
        pairs: list[tuple[Axis, Axis]] = []
        match call.function, call.inputs, call.outputs, dict(call.attrs):
            case "matmul" | "dot", [a, b], [c], attrs if len(b.shape) in (1, 2) and not attrs:
                pairs = [((a, axis), (c, axis)) for axis in range(len(a.shape) - 1)]
                pairs += [((b, 1), (c, len(c.shape) - 1))] if a.shape and b.shape[1:] else []
                pairs = [] if a is b else pairs
            case name, [a], [c], {"axis": int(along)} if name in _ALONG_ONE_AXIS and a.shape:
                others = (axis for axis in range(len(a.shape)) if axis != along % len(a.shape))
                pairs = [((a, axis), (c, axis)) for axis in others]
            case name, inputs, [c, *_] as outputs, _ if works_by_element(name):
                pairs = [
                    ((tensor, len(tensor.shape) - back), (c, len(c.shape) - back))
                    for tensor in (*inputs, *outputs)
                    for back in range(1, min(len(tensor.shape), len(c.shape)) + 1)
                    if self.extent(tensor.shape[-back]) == self.extent(c.shape[-back])
                ]
        for pair in pairs:
            self._join(*pair)
        for tensor in (*call.inputs, *call.outputs):
            for axis in range(len(tensor.shape)):
                if not any((tensor, axis) in pair for pair in pairs):
                    yield (tensor, axis), f"numpy.{call.function} needs all of it"


class Chunked(NamedTuple):
    """A program over row-major chunks. Its last parameters say where the chunk starts."""

    program: Program
    hints: Mapping[str, int]


def for_one_chunk(dimensions: Dimensions, chunks: Mapping[Hashable, Collection[int]]) -> Chunked:
    """Cut these independent dimensions down to a chunk, which has one of the given lengths."""
    program, names = dimensions.program, Names(dimensions.program)
    lengths: dict[Hashable, Expr] = {
        dimension: names.var("length") if len(set(each)) > 1 else Const(max(each))
        for dimension, each in chunks.items()
    }
    starts = {dimension: Tensor(names.fresh("start"), DType.I64) for dimension in chunks}

    def cut(tensor: Tensor) -> Tensor:
        places = (dimensions.of((tensor, axis)) for axis in range(len(tensor.shape)))
        whole = (add(substitute(size, dimensions.sizes)) for size in tensor.shape)
        return Tensor(tensor.name, tensor.dtype, tuple(map(lengths.get, places, whole)))

    def in_chunk(tensor: Tensor, indices: Sequence[Expr]) -> tuple[Tensor, tuple[Expr, ...]]:
        # Primed, a variable is an index into the chunk. Anywhere else it means the whole array's.
        is_cut = (dimensions.of((tensor, axis)) in chunks for axis in range(len(indices)))
        pairs = zip(indices, is_cut, strict=True)
        return cut(tensor), tuple(Var(f"{index}'") if own else index for index, own in pairs)

    def redirect(node: Any) -> Any:
        match node:
            case Load(tensor, indices):
                return Load(*in_chunk(tensor, indices))
            case Store(tensor, indices, value):
                return Store(*in_chunk(tensor, indices), value)
            case Alloc(tensor, scope):
                return Alloc(cut(tensor), scope)
            case Call(function, inputs, outputs, attrs):
                return Call(function, tuple(map(cut, inputs)), tuple(map(cut, outputs)), attrs)
        return None

    def shorten(site: Site) -> Stmt:
        match site.statement:
            case Map(var, start, stop, kind):
                body = Body(map(shorten, inside(site)))
                if (dimension := dimensions.of(site.path)) in chunks:
                    places = {var: add(var, Load(starts[dimension])), Var(f"{var}'"): var}
                    body, stop = substitute(body, places), lengths[dimension]
                return Map(var, start, stop, kind, body.statements)
        return with_inner(site.statement, lambda place, _: [shorten(inside(site)[place])])

    redirected = transform(program, redirect)
    body = substitute(Body(map(shorten, top_level(redirected))), dimensions.sizes)
    params = [replace(param, tensor=cut(param.tensor)) for param in program.params]
    hints = {str(n): max(chunks[d]) for d, n in lengths.items() if isinstance(n, Var)}
    params += map(Param, starts.values())
    integers = tuple(var for var in program.integers if var.name not in dimensions.sizes)
    return Chunked(Program(program.name, tuple(params), body.statements, integers=integers), hints)
