"""What loop programs add to rules and strategies: facts at each place, checks and a history."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypeVar, cast, get_args

from loopfold.adt import (
    Alloc,
    Barrier,
    Body,
    Call,
    Const,
    Expr,
    If,
    Map,
    Program,
    Refused,
    Step,
    Stmt,
    Store,
    Var,
    While,
    postorder,
)
from loopfold.adt.memo import memoized
from loopfold.adt.nesting import statements_in
from loopfold.adt.node import Node
from loopfold.adt.refusal import accepted
from loopfold.adt.vector import Vector
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import (
    Frames,
    Loop,
    known_facts,
    loops_of,
    negation,
    trips_of,
)
from loopfold.translators.analyses.verify import verify
from loopfold.translators.strategies import families
from loopfold.translators.strategies.combinators import at
from loopfold.translators.strategies.families import Classes
from loopfold.translators.strategies.strategy import Strategy

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class LoopContext(families.Context):
    """What is known where a node of a program stands. A rule asks for it as `context`."""

    frames: Frames = ()
    nest: tuple[Map, ...] = field(default=(), compare=False, repr=False)
    """The Maps around the node as whole statements, outermost first."""

    @property
    def loops(self) -> tuple[Loop, ...]:
        """The Maps around the node, outermost first, each with its `var`, `start` and `stop`."""
        return loops_of(self.frames)

    @property
    def guards(self) -> tuple[Expr, ...]:
        """The facts about the sizes, then the condition of each `if` as it was on the way in."""
        return tuple(frame for frame in self.frames if not isinstance(frame, Loop))

    def proves(self, condition: Expr) -> bool:
        """Whether the loops and guards make a condition sure. One that reads memory never is."""
        if not isinstance(condition, Expr) or condition.dtype != "bool":
            raise TypeError(f"proves takes an expression of type bool, not {condition!r}")
        return proves(self.frames, condition)

    def inside(self, node: Any, earlier: Sequence[Any]) -> "LoopContext":
        match node, earlier:
            case Map(var), [start, stop]:
                return type(self)((*self.frames, Loop(var, start, stop)), (*self.nest, node))
            case If(), [condition, *then]:
                holds = negation(condition) if then else condition
                return type(self)((*self.frames, holds), self.nest)
            case While(), [_]:
                return type(self)((*self.frames, trips_of(node)), self.nest)
        return self

    def kinds_for(self, wanted: Classes) -> Classes:
        return _kinds_for(wanted)

    def barren_for(self, wanted: Classes) -> Classes:
        kinds = set(_kinds_for(wanted))
        if kinds.isdisjoint(get_args(Expr)):
            return tuple({*get_args(Expr), Store, Alloc, Call, Barrier} - kinds)
        return tuple({Const, Var, Alloc} - kinds)

    def shown(self, node: Any, wanted: Classes) -> Any:
        if type(node) is not Body:
            return node
        forms = list(node.statements), node.statements, node
        return next(form for form in forms if isinstance(form, wanted))

    def fitted(self, old: Any, new: Any, rule: object) -> Any:
        if isinstance(old, Expr):
            if isinstance(new, Expr) and new.dtype is old.dtype:
                return new
            gave = f"the {new.dtype} `{new}`" if isinstance(new, Expr) else repr(new)
            raise Refused(f"rule {rule} gave {gave} in place of the {old.dtype} `{old}`")
        listed = new if isinstance(new, Sequence) else [new]
        if not all(isinstance(statement, Stmt | Body) for statement in listed):
            raise Refused(f"rule {rule} gave {new!r} in place of statements")
        body = Body(listed)
        return body.statements[0] if isinstance(old, Stmt) and len(body.statements) == 1 else body


@memoized
def _kinds_for(wanted: Classes) -> Classes:
    kinds = tuple(kind for kind in get_args(Expr | Stmt) if issubclass(kind, wanted))
    wants_lists = any(issubclass(form, wanted) for form in (list, Vector, Body))
    return (*kinds, Body) if wants_lists else kinds


class _AsWritten(LoopContext):
    """A built-in rule may draw a fresh name, so each use of a statement is rewritten by itself."""

    shared = Expr


def rewritten(strategy: Strategy, part: T, frames: Frames = ()) -> T:
    """Run a strategy for a built-in pass, on a program, a part of one or a list of statements.

    Nothing is verified or recorded, since the pass answers for its own step.
    """
    if isinstance(part, list):
        return cast(T, list(rewritten(strategy, Body(part), frames).statements))
    known = known_facts(part) if isinstance(part, Program) else frames
    return cast(T, accepted(at(strategy, _AsWritten(known))(part)))


@families.context_of.register
def _around(tree: Node | Program) -> LoopContext:
    return LoopContext(known_facts(tree) if isinstance(tree, Program) else ())


@families.verified.register
def _verified(program: Program) -> Program:
    return accepted(verify(program))


@families.recorded.register
def _recorded(before: Program, step: Step, after: Program) -> Program:
    return replace(after, history=(*before.history, step))


@families.size_of.register
def _size_as_written(program: Program) -> int:
    """Verifying reads a statement as often as it is written, so each of those counts."""
    return sum(map(_size_of_nest, program.body))


@memoized
def _size_of_nest(nest: Stmt) -> int:
    return sum(1 for _ in chain(statements_in([nest]), postorder(nest)))
