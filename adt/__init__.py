"""The data that programs are made of."""

from loopfold.adt import printer as printer  # It gives the nodes their text form.
from loopfold.adt.dtypes import DType
from loopfold.adt.expressions import Const, Expr, Load, OpCall, Tensor, Var, cast
from loopfold.adt.interning import data
from loopfold.adt.operators import OPERATORS, Operator
from loopfold.adt.program import Param, Program, Step
from loopfold.adt.refusal import Refusal, Refused, Touch, Witness
from loopfold.adt.statements import Alloc, Barrier, Body, Call, If, Map, Stmt, Store, While
from loopfold.adt.tree import Tree, fold, postorder, transform

__all__ = [
    "OPERATORS",
    "Alloc",
    "Barrier",
    "Body",
    "Call",
    "Const",
    "DType",
    "Expr",
    "If",
    "Load",
    "Map",
    "OpCall",
    "Operator",
    "Param",
    "Program",
    "Refusal",
    "Refused",
    "Step",
    "Stmt",
    "Store",
    "Tensor",
    "Touch",
    "Tree",
    "Var",
    "While",
    "Witness",
    "cast",
    "data",
    "fold",
    "postorder",
    "transform",
]
