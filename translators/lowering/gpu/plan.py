"""What the host does to run a program on a GPU, and the limits of a launch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, assert_never

from loopfold.adt import Alloc, Call, Expr, If, Map, Program, Stmt, Tensor, While
from loopfold.adt.nesting import over_bodies
from loopfold.translators.lowering.checks import Fault

Triple = tuple[int, int, int]

# CUDA's limits, which every compute capability from 5.0 on allows.
LARGEST_GRID: Triple = (2**31 - 1, 65535, 65535)
LARGEST_BLOCK: Triple = (1024, 1024, 64)
MOST_THREADS = 1024
SHARED_BYTES = 48 * 1024
ARGUMENT_BYTES = 4096
WARP = 32


class Registers(NamedTuple):
    """The temporaries of a block that are held in its threads' registers."""

    replicated: frozenset[Tensor]
    """Every thread computes a copy of its own."""
    owned: Mapping[Tensor, int]
    """Each thread holds a part. So many leading indices name the thread."""
    totals: frozenset[Tensor]
    """A thread loop that reduces into one of these is an exchange among the threads."""


@dataclass(frozen=True, slots=True, eq=False)
class Launch:
    """One kernel. Each of its thread loops has just the extent that the block has on that axis."""

    body: tuple[Stmt, ...]
    grid: tuple[Expr, Expr, Expr]
    """The iterations on each axis. A smaller grid strides over them."""
    block: Triple
    registers: Registers


class OnHost(NamedTuple):
    """A loop or a branch around kernels, with the steps of each of its statement lists."""

    header: Map | While | If
    bodies: tuple[tuple[Step, ...], ...]


Step = Launch | OnHost | Alloc | Call


class Plan(NamedTuple):
    """A lowered program, and the same statements as the host's steps."""

    program: Program
    steps: tuple[Step, ...]
    faults: tuple[Fault, ...]
    """Where there are any, the last parameter receives the position of one."""

    @property
    def report(self) -> Tensor | None:
        """The parameter that receives a fault."""
        return self.program.params[-1].tensor if self.faults else None


def launches(steps: Iterable[Step]) -> Iterator[Launch]:
    """Every kernel, in program order."""
    for step in steps:
        match step:
            case Launch():
                yield step
            case OnHost(_, bodies):
                yield from launches(chain(*bodies))


def as_statements(steps: Iterable[Step]) -> Iterator[Stmt]:
    """The sequential reading of some steps."""
    for step in steps:
        match step:
            case Launch():
                yield from step.body
            case OnHost(header, bodies):
                yield over_bodies(header, map(as_statements, bodies))
            case Alloc() | Call():
                yield step
            case _:
                assert_never(step)
