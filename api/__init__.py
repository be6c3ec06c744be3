"""A tensor compiler made of values."""

from loopfold.backends import Kernel, build, run
from loopfold.program_decorator import program
from loopfold.translators.frontends.text import parse
from loopfold.translators.rewrites import (
    Rewrite,
    fission,
    fuse,
    merge_loops,
    parallel,
    reorder,
    split,
    tile,
    unroll,
    vectorize,
)

__all__ = [
    "Kernel",
    "Rewrite",
    "build",
    "fission",
    "fuse",
    "merge_loops",
    "parallel",
    "parse",
    "program",
    "reorder",
    "run",
    "split",
    "tile",
    "unroll",
    "vectorize",
]
