"""A tensor compiler made of values."""

from loopfold.backends import Kernel, build, run
from loopfold.backends.llvm import get_num_threads, set_num_threads
from loopfold.program_decorator import program
from loopfold.translators.frontends.text import parse
from loopfold.translators.rewrites import (
    Rewrite,
    fission,
    fuse,
    fuse_ifs,
    hoist_ifs,
    merge_loops,
    parallel,
    partition,
    remove_dead,
    reorder,
    simplify,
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
    "fuse_ifs",
    "get_num_threads",
    "hoist_ifs",
    "merge_loops",
    "parallel",
    "parse",
    "partition",
    "program",
    "remove_dead",
    "reorder",
    "run",
    "set_num_threads",
    "simplify",
    "split",
    "tile",
    "unroll",
    "vectorize",
]
