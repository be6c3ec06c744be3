"""Reverse-mode differentiation, from a program to a program. Start reading at `sweeps.py`."""

from loopfold.translators.derivatives.activity import NoDerivative
from loopfold.translators.derivatives.programs import differentiate, with_gradients

__all__ = ["NoDerivative", "differentiate", "with_gradients"]
