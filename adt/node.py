"""What the nodes of a loop program share, beyond being `@data`."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any, Self


@singledispatch
def text_form(part: object) -> str:
    """A program or a part of one as text. The printer, which imports the nodes, supplies it."""
    raise TypeError(f"{type(part).__name__} has no text form")


class Node:
    """A part of a program. It names its own children, which leave out what it declares or names."""

    def children(self) -> tuple[Any, ...]:
        """The nodes directly below this one."""
        return ()

    def rebuild(self, children: Sequence[Any]) -> Self:
        """This node over other children."""
        return self

    def _set(self, field: str, value: object) -> None:
        """Give a field its normal form, before anyone else can see the node."""
        object.__setattr__(self, field, value)

    def __str__(self) -> str:
        return text_form(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"
