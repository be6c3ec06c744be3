"""A tensor compiler made of values."""

from loopfold.backends import Kernel, build, run
from loopfold.program_decorator import program
from loopfold.translators.frontends.text import parse

__all__ = ["Kernel", "build", "parse", "program", "run"]
