"""What statements read and write: as sets of tensors, and access by access."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, assert_never

from loopfold.adt import (
    OPERATORS,
    Alloc,
    Barrier,
    Body,
    Call,
    Const,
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
    postorder,
)
from loopfold.adt.index import all_of
from loopfold.adt.memo import briefly_memoized, memoized
from loopfold.adt.nesting import own_expressions
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import Frames, Site, inside, negation, retest
from loopfold.translators.analyses.variables import loads_in

Part = Program | Body | Stmt | Expr


class Access(NamedTuple):
    """One load or store, or a Call's use of a whole tensor, for which `indices` is None."""

    tensor: Tensor
    indices: tuple[Expr, ...] | None
    writes: bool
    site: Site
    frames: Frames
    """The site's frames, then the conditions of the lazy operators around a load."""
    home: Site | None
    """The tensor's Alloc, where that lies inside the statements that were asked about."""

    @property
    def reduces_by(self) -> str | None:
        """The operator, if this is a reduction reading or writing its own element."""
        statement = self.site.statement
        reduction = as_reduction(statement)
        own = isinstance(statement, Store) and statement.tensor is self.tensor
        return reduction.op if reduction and own else None


def reads(part: Part) -> frozenset[Tensor]:
    """The tensors from outside `part` that it may read, in conditions, bounds and indices too."""
    return _footprint(Body(part.body) if isinstance(part, Program) else part)[0]


def writes(part: Part) -> frozenset[Tensor]:
    """The tensors from outside `part` that it may write."""
    return _footprint(Body(part.body) if isinstance(part, Program) else part)[1]


def touches(part: Part) -> frozenset[Tensor]:
    """The tensors from outside `part` that it may read or write."""
    return reads(part) | writes(part)


@memoized
def _footprint(part: Body | Stmt | Expr) -> tuple[frozenset[Tensor], frozenset[Tensor]]:
    match part:
        case Call(_, inputs, outputs):
            return frozenset(inputs), frozenset(outputs)
        case Body() | Map() | If() | While():
            children = part.children()
            local = {child.tensor for child in children if isinstance(child, Alloc)}
            inner = [_footprint(child) for child in children]
            read = frozenset(tensor for tensors, _ in inner for tensor in tensors)
            written = frozenset(tensor for _, tensors in inner for tensor in tensors)
            return read - local, written - local
        case Store() | Alloc() | Barrier() | Const() | Var() | Load() | OpCall():
            read = frozenset(load.tensor for load in loads_in(part))
            return read, frozenset([part.tensor] if isinstance(part, Store) else [])
    assert_never(part)


def accesses(*sites: Site) -> list[Access]:
    """Every access in these statements, in program order, a statement's reads before its write."""
    return [access for site in sites for access in _at(site)]


@briefly_memoized
def _at(site: Site) -> tuple[Access, ...]:
    return tuple(_within(site, {}))


def outside_accesses(*sites: Site) -> list[Access]:
    """Those to the tensors that are declared outside these statements."""
    return [access for access in accesses(*sites) if access.home is None]


def by_tensor(group: Iterable[Access]) -> dict[Tensor, list[Access]]:
    """Some accesses, grouped by their tensors."""
    groups: dict[Tensor, list[Access]] = {}
    for access in group:
        groups.setdefault(access.tensor, []).append(access)
    return groups


def require_no_call(group: Iterable[Access]) -> None:
    """Refuse unless each access is to one element."""
    for access in group:
        if access.indices is None:
            raise Refused(f"a Call uses the whole of {access.tensor.name}")


def _within(site: Site, homes: Mapping[Tensor, Site]) -> Iterator[Access]:
    def access(
        tensor: Tensor, indices: tuple[Expr, ...] | None, written: bool, guards: Frames = ()
    ) -> Access:
        return Access(tensor, indices, written, site, site.frames + guards, homes.get(tensor))

    for load, guards in guarded_loads(own_expressions(site.statement)):
        yield access(load.tensor, load.indices, False, guards)
    match statement := site.statement:
        case Store(tensor, indices):
            yield access(tensor, indices, True)
        case Call(_, inputs, outputs):
            yield from (access(tensor, None, False) for tensor in inputs)
            yield from (access(tensor, None, True) for tensor in outputs)
        case Map() | If() | While():
            inner_homes = dict(homes)
            for inner in inside(site):
                if isinstance(inner.statement, Alloc):
                    inner_homes[inner.statement.tensor] = inner
                yield from _within(inner, inner_homes)
            if isinstance(statement, While):
                again = retest(site)
                for load, guards in guarded_loads((statement.cond,)):
                    read = access(load.tensor, load.indices, False)
                    yield read._replace(site=again, frames=again.frames + guards)
        case Alloc() | Barrier():
            pass
        case _:
            assert_never(statement)


@memoized
def guarded_loads(roots: tuple[Expr, ...]) -> tuple[tuple[Load, tuple[Expr, ...]], ...]:
    """Each distinct Load, with conditions that hold whenever it is evaluated."""
    nodes = list(postorder(*roots))
    guards: dict[Expr, tuple[Expr, ...]] = dict.fromkeys(roots, ())
    for node in reversed(nodes):
        for child, conditions in operands_with_guards(node):
            here = guards[node] + conditions
            known = guards.setdefault(child, here)
            if known != here:
                guards[child] = _either(known, here)
    return tuple((node, guards[node]) for node in nodes if isinstance(node, Load))


def operands_with_guards(node: Expr) -> Sequence[tuple[Expr, tuple[Expr, ...]]]:
    """Each operand, with the conditions under which the node evaluates it."""
    if not (isinstance(node, OpCall) and OPERATORS[node.op].lazy):
        return [(child, ()) for child in node.children()]
    first, *others = node.args
    conditions = {"select": [first, negation(first)], "and": [first], "or": [negation(first)]}
    return [(first, ()), *zip(others, ((c,) for c in conditions[node.op]), strict=True)]


def _either(a: tuple[Expr, ...], b: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """Conditions that hold where all of `a` do or all of `b` do."""
    common = set(a) & set(b)
    only_a, only_b = ([c for c in each if c not in common] for each in (a, b))
    shared = tuple(c for c in a if c in common)
    return (
        (*shared, OpCall("or", (all_of(only_a), all_of(only_b)))) if only_a and only_b else shared
    )
