"""The built-in rewrites as values: which one, and its arguments."""

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec

import numpy as np
from returns.result import Result

from loopfold.adt import Program, Refusal, Refused, Step
from loopfold.adt.refusal import accepted
from loopfold.translators.analyses.verify import verify
from loopfold.translators.strategies.strategy import Rewrite as Rewrite
from loopfold.translators.strategies.strategy import checked

P = ParamSpec("P")
_NONE = inspect.Signature.empty


class Primitive(Generic[P]):
    """A built-in kind of rewrite. Called with its arguments, it gives the Rewrite."""

    __name__: str
    needs_arguments = True

    def __init__(self, change: Callable[Concatenate[Program, P], Program]) -> None:
        update_wrapper(self, change)
        self.change: Callable[..., Program] = change
        _, *parameters = inspect.signature(change, eval_str=True).parameters.values()
        self.__signature__ = inspect.Signature(parameters, return_annotation=Rewrite)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Rewrite:
        bound = self.__signature__.bind(*args, **kwargs)
        bound.apply_defaults()
        given = [int(arg) if isinstance(arg, np.integer) else arg for arg in bound.args]
        # Equal rewrites are equal data, whether or not a last default was spelled out.
        defaults = [parameter.default for parameter in self.__signature__.parameters.values()]
        while given and len(given) <= len(defaults) and given[-1] is defaults[len(given) - 1]:
            given.pop()
        return Applied(self, tuple(given))

    def __repr__(self) -> str:
        return f"<rewrite {self.__name__}{self.__signature__.replace(return_annotation=_NONE)}>"

    def __reduce__(self) -> str:
        return self.__name__


primitive = Primitive
"""Makes a rewrite of a function that takes a verified program and may raise Refused."""


@dataclass(frozen=True, slots=True, repr=False)
class Applied(Rewrite):
    """A built-in rewrite as data: which one, and its arguments."""

    primitive: Primitive[Any]
    args: tuple[Hashable, ...]

    @property
    def step(self) -> Step:
        """How a history records it."""
        return Step(self.primitive.__name__, self.args)

    def __call__(self, program: Program) -> Result[Program, Refusal]:
        return checked(self.step, self._change, program, lambda tree: accepted(verify(tree)))

    def __repr__(self) -> str:
        return str(self.step)

    def check_arguments(self) -> None:
        """Refuse an argument of the wrong type."""
        signature = self.primitive.__signature__
        for name, given in signature.bind(*self.args).arguments.items():
            parameter = signature.parameters[name]
            for value in given if parameter.kind is parameter.VAR_POSITIONAL else [given]:
                if not isinstance(value, parameter.annotation) or isinstance(value, bool):
                    wanted = inspect.formatannotation(parameter.annotation)
                    raise Refused(f"{name} must be {wanted}, not {value!r}")

    def _change(self, program: Program) -> Program:
        self.check_arguments()
        return self.primitive.change(program, *self.args)
