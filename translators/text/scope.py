"""What each name stands for at one point of the text."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from math import inf, nan

from loopfold.adt import Expr, Load, Program, Refused, Tensor, postorder
from loopfold.adt.operators import Number
from loopfold.adt.printer import is_usable_name
from loopfold.translators.text.values import Choice, Value


@dataclass(frozen=True, slots=True)
class Array:
    """A parameter or a temporary."""

    tensor: Tensor
    writable: bool


@dataclass(frozen=True, slots=True)
class Alias:
    """A name for an expression: a size, a loop variable, or a part such as `_0`."""

    value: Value
    role: str
    writes_before: int = 0
    """How many writes the text had made when Python computed the value."""
    lazy: bool = False


def is_part_name(name: str) -> bool:
    """Whether this is `_0`, `_1`, ..."""
    return re.fullmatch(r"_\d+", name) is not None


class Scope:
    """The names in sight. One that is defined in a block ends with the block."""

    def __init__(
        self,
        own_names: frozenset[str],
        constants: Mapping[str, Number],
        programs: Mapping[str, Program],
    ) -> None:
        self.own_names = own_names
        """What the function binds anywhere, which in Python hides an outer meaning everywhere."""
        outer = {name: number for name, number in constants.items() if name not in own_names}
        self.constants = {**outer, "inf": inf, "nan": nan}
        self.programs = programs
        """What a statement may call, by how the text spells it."""
        self.names: dict[str, Array | Alias] = {}
        self.writes: list[str] = []
        """The tensor or local of each write so far, in the order of the text."""
        self._ended: dict[str, str] = {}

    @contextmanager
    def block(self) -> Iterator[None]:
        """Forget, at the end, what was defined inside."""
        outer = len(self.names)
        yield
        while len(self.names) > outer:
            name, meaning = self.names.popitem()
            self._ended[name] = _role(meaning)

    def check_free(self, name: str) -> None:
        """Refuse a name that means something else here."""
        if name in self.names:
            raise Refused(f"{name} is already {_role(self.names[name])}: choose another name")

    def define(self, name: str, meaning: Array | Alias) -> None:
        """Bring a name into sight."""
        self.check_free(name)
        if not (isinstance(meaning, Alias) and meaning.role == "a named part"):
            check_usable(name)
        self.names[name] = meaning

    def value_of(self, name: str, alias: Alias) -> Value:
        """An alias's expression, so long as it still gives what Python computed."""
        if written := set(self.writes[alias.writes_before :] if _may_load(alias) else ()):
            for node in postorder(*expressions_in(alias.value)):
                if isinstance(node, Load) and node.tensor.name in written:
                    raise Refused(
                        f"{name} stands for an expression that reads {node.tensor.name}, which has "
                        "been written since: keep the value in a local with a plain name"
                    )
        return alias.value

    def unknown(self, name: str) -> Refused:
        """Why a name means nothing here."""
        if name in self._ended:
            return Refused(f"{name} was {self._ended[name]} of a block that has ended")
        close = get_close_matches(name, list(self.names), 1)
        return Refused(f"{name} is not defined" + (f": did you mean {close[0]}?" if close else ""))


def check_usable(name: str) -> None:
    """Refuse a name that the text form needs for itself."""
    if not is_usable_name(name):
        raise Refused(f"{name} is reserved by the text form: choose another name")


def expressions_in(value: Value) -> list[Expr]:
    """The expressions that a value is made of."""
    if isinstance(value, Choice):
        return [value.cond, *expressions_in(value.then), *expressions_in(value.otherwise)]
    if isinstance(value, Number):
        return []
    return [value if isinstance(value, Expr) else value.value]


def _may_load(alias: Alias) -> bool:
    return any(isinstance(e, Load) or e.children() for e in expressions_in(alias.value))


def _role(meaning: Array | Alias) -> str:
    return "a tensor" if isinstance(meaning, Array) else meaning.role
