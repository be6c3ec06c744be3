"""A tensor compiler made of values."""

from loopfold.program_decorator import program
from loopfold.translators.frontends.text import parse

__all__ = ["parse", "program"]
