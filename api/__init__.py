"""A tensor compiler made of values."""

from loopfold.backends import Kernel, build, run
from loopfold.backends.llvm import get_num_threads, set_num_threads
from loopfold.program_decorator import program
from loopfold.translators.analyses.accesses import reads, writes
from loopfold.translators.analyses.graphs import (
    all_blocks,
    block_graph,
    dependence_graph,
    dfs_topo_walk,
)
from loopfold.translators.analyses.variables import fresh_name, substitute, type_of
from loopfold.translators.analyses.verify import verify
from loopfold.translators.frontends.text import parse
from loopfold.translators.rewrites import (
    Rewrite,
    compute_at_reduction,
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
from loopfold.translators.strategies import (
    attempt,
    bottom_up,
    choice,
    dump_schedule,
    load_schedule,
    repeat,
    rule,
    seq,
    top_down,
)
from loopfold.translators.tactics import auto_schedule

__all__ = [
    "Kernel",
    "Rewrite",
    "all_blocks",
    "attempt",
    "auto_schedule",
    "block_graph",
    "bottom_up",
    "build",
    "choice",
    "compute_at_reduction",
    "dependence_graph",
    "dfs_topo_walk",
    "dump_schedule",
    "fission",
    "fresh_name",
    "fuse",
    "fuse_ifs",
    "get_num_threads",
    "hoist_ifs",
    "load_schedule",
    "merge_loops",
    "parallel",
    "parse",
    "partition",
    "program",
    "reads",
    "remove_dead",
    "reorder",
    "repeat",
    "rule",
    "run",
    "seq",
    "set_num_threads",
    "simplify",
    "split",
    "substitute",
    "tile",
    "top_down",
    "type_of",
    "unroll",
    "vectorize",
    "verify",
    "writes",
]
