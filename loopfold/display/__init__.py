"""Pictures of programs, rewrites and refusals, for Jupyter and as plain text."""

from loopfold.display.changes import diff, history
from loopfold.display.counting import Costs, costs
from loopfold.display.distance_vectors import distances
from loopfold.display.graphs import graph
from loopfold.display.listings import code
from loopfold.display.notebook import show_in_ipython
from loopfold.display.picture import Picture, row
from loopfold.display.refusals import refusal
from loopfold.display.trees import tree
from loopfold.display.visit_orders import order

__all__ = [
    "Costs",
    "Picture",
    "code",
    "costs",
    "diff",
    "distances",
    "graph",
    "history",
    "order",
    "refusal",
    "row",
    "tree",
]

show_in_ipython()
