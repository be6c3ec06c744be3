"""A call of one program from another, for the text form and the tracer alike.

`bind` works out the callee's sizes and says what must hold of them. The caller proves that in its
own way, and `inlined` then gives the statements that take the call's place.
"""

from loopfold.translators.composition.binding import (
    Binding,
    Operand,
    Requirement,
    bind,
    in_order,
    in_words,
    takes_weakly,
)
from loopfold.translators.composition.inlining import has_loop_kinds, inlined
from loopfold.translators.composition.polynomials import is_never_negative, multiplied_out
from loopfold.translators.composition.windows import Window, axes

__all__ = [
    "Binding",
    "Operand",
    "Requirement",
    "Window",
    "axes",
    "bind",
    "has_loop_kinds",
    "in_order",
    "in_words",
    "inlined",
    "is_never_negative",
    "multiplied_out",
    "takes_weakly",
]
