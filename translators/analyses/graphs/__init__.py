"""A program's statements as graphs, and walking a graph in dependence order."""

from loopfold.translators.analyses.graphs.blocks import Block, all_blocks
from loopfold.translators.analyses.graphs.edges import block_graph, dependence_graph
from loopfold.translators.analyses.graphs.graph import Graph, Hazard
from loopfold.translators.analyses.graphs.topological_walk import dfs_topo_walk

__all__ = [
    "Block",
    "Graph",
    "Hazard",
    "all_blocks",
    "block_graph",
    "dependence_graph",
    "dfs_topo_walk",
]
