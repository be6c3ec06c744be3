"""Two questions about control flow that reading a text raises."""

import ast
from collections.abc import Iterator, Sequence

from loopfold.adt import Const, Expr, OpCall, index, postorder


def written_in(statement: ast.stmt) -> Iterator[str]:
    """The name of each tensor and local that a statement may write."""
    pending: list[ast.AST] = [statement]
    while pending:
        match pending.pop():
            case ast.For() | ast.While() | ast.If() as compound:
                pending += reversed([*compound.body, *compound.orelse])
            case (
                ast.Assign([target])
                | ast.AugAssign(target)
                | ast.Subscript(target)
                | ast.Attribute(target)
            ):
                pending.append(target)
            case ast.Expr(ast.Call(args=[_, _, ast.List(outputs)])):
                pending += outputs
            case ast.Expr(ast.Call(_, arguments, keywords)):  # Which of them, only the callee says.
                pending += [*arguments, *(keyword.value for keyword in keywords)]
            case ast.Name(name):
                yield name


def surely_runs(start: Expr, stop: Expr, assumes: Sequence[Expr]) -> bool:
    """Whether one assumption, or none, plainly gives the loop a first trip."""
    spare = index.subtract(stop, index.add(start, 1))
    at_least_zero: list[Expr] = [Const(0)]
    for fact in postorder(*assumes, below=index.operands_of("and")):
        match fact:
            case OpCall("greater_equal", (a, b)) | OpCall("less_equal", (b, a)):
                at_least_zero += [index.subtract(a, b)] if a.dtype == "i64" else []
            case OpCall("greater", (a, b)) | OpCall("less", (b, a)):
                at_least_zero += [index.subtract(a, index.add(b, 1))] if a.dtype == "i64" else []
    gaps = (index.constant(index.subtract(spare, known)) for known in at_least_zero)
    return any(gap is not None and gap >= 0 for gap in gaps)
