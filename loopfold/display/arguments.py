"""What the pictures accept: a program or a Result of one, and values for its sizes."""

from collections.abc import Mapping
from numbers import Integral

from returns.result import Result

from loopfold.adt import Program, Refusal, Refused, Var
from loopfold.adt.refusal import accepted
from loopfold.backends.sizes import value_of
from loopfold.translators.analyses.sites import known_facts
from loopfold.translators.analyses.variables import sizes_of
from loopfold.translators.analyses.verify import verify

ProgramOrResult = Program | Result[Program, Refusal]


def as_program(given: object) -> Program:
    """The program, out of its Result if it is in one. A Failure is raised as Refused."""
    program = accepted(given) if isinstance(given, Result) else given
    if not isinstance(program, Program):
        raise TypeError(f"expected a Program, not {type(program).__name__}")
    return program


def chosen_sizes(program: Program, sizes: Mapping[str, int] | None, default: int) -> dict[Var, int]:
    """A value for each symbolic size of a well-formed program, which its assumptions allow."""
    symbols = sizes_of(accepted(verify(program)))
    if not isinstance(sizes, Mapping | None):
        raise TypeError(f'sizes is a mapping such as {{"N": 8}}, not {type(sizes).__name__}')
    values = dict.fromkeys(symbols, default)
    for name, size in (sizes or {}).items():
        if Var(name) not in values:
            choices = ", ".join(symbol.name for symbol in symbols) or "none"
            raise Refused(f"{program.name} has no size {name!r}; it has {choices}")
        if not isinstance(size, Integral):
            raise TypeError(f"the size {name} must be an integer, not {size!r}")
        values[Var(name)] = int(size)
    for fact in known_facts(program):
        if not isinstance(fact, tuple) and not value_of(fact, values):
            raise Refused(f"{program.name} needs {fact}, but {settings(values)}; pass other sizes")
    return values


def settings(values: Mapping[Var, int]) -> str:
    """Such as "N=4, M=8"."""
    return ", ".join(f"{var.name}={value}" for var, value in values.items())
