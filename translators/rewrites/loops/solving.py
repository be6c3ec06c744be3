"""Writing `inv` and `solve` out as Gaussian elimination with partial pivoting."""

from loopfold.adt import (
    Alloc,
    Call,
    Const,
    DType,
    Expr,
    If,
    Map,
    OpCall,
    Refused,
    Stmt,
    Store,
    Tensor,
    Var,
    cast,
    index,
)
from loopfold.adt.notation import m
from loopfold.translators.analyses.nests import over_ranges
from loopfold.translators.analyses.sites import Frames
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.loops.shapes import require_shape

SOLVERS = {"linalg.inv": 1, "linalg.solve": 2}
"""How many operands each function takes."""
_LEAST_VOLUME = 1e-9
"""For the determinant, once each column is scaled to a largest element of 1.

Where LAPACK meets a pivot of zero, that is no more than a few rounding errors.
"""
_SMALLEST, _LARGEST = 1e-150, 1e150  # Of a column's scale: far from underflow and overflow.
_ZERO, _ONE = Const(0, DType.F64), Const(1, DType.F64)


def solver_as_loops(call: Call, frames: Frames, names: Names) -> list[Stmt]:
    """Loops that work in `f64`, as NumPy does, and then the call itself if a matrix is doubtful."""
    _require_plain(call)
    (a, *given), (c,) = call.inputs, call.outputs
    n, is_vector = a.shape[-1], bool(given) and len(given[0].shape) == 1
    width = Const(1) if is_vector else call.inputs[-1].shape[-1]
    core = (n,) if is_vector else (n, width)
    leading = c.shape[: -len(core)]
    require_shape(c, (*leading, *core), frames)
    batch = [(names.var(f"{c.name}_{axis}"), size) for axis, size in enumerate(leading)]
    row, column = names.var(f"{c.name}_row"), names.var(f"{c.name}_column")

    def element(tensor: Tensor, own: tuple[Expr, ...]) -> Expr:
        outer = tensor.shape[: -len(own)]
        loops = batch[max(len(batch) - len(outer), 0) :]
        pairs = [
            (Const(0), size) if size is Const(1) else loop
            for size, loop in zip(outer, loops, strict=False)
        ]
        require_shape(tensor, (*(size for _, size in pairs), *own), frames)
        return cast(tensor[*(at for at, _ in pairs), *(row, column)[: len(own)]], DType.F64)

    for back, size in enumerate(reversed(leading), 3):
        if not any(size in t.shape[-back : 1 - back] for t in call.inputs):
            raise Refused(f"no operand provably has the leading axes of {c}")
    left = names.tensor(f"{c.name}_left", DType.F64, (n, n))
    right = names.tensor(f"{c.name}_right", DType.F64, (n, width))
    doubt = names.tensor(f"{c.name}_doubt", DType.BOOL)
    wanted = element(given[0], core) if given else cast(OpCall("equal", (row, column)), DType.F64)
    place = (*(var for var, _ in batch), *(row, column)[: len(core)])
    solution = right[row, column]
    hand_over: list[Stmt] = [
        Store(c, place, cast(solution, c.dtype)),
        _doubt_unless(doubt, OpCall("isfinite", (solution,))),
    ]
    one_system: list[Stmt] = [
        Alloc(left),
        Alloc(right),
        *over_ranges([(row, n), (column, n)], [Store(left, (row, column), element(a, (n, n)))]),
        *over_ranges([(row, n), (column, width)], [Store(right, (row, column), wanted)]),
        *_solved(left, right, doubt, (names.var(f"{c.name}_k"), row, column), names),
        *over_ranges([(row, n), (column, width)], hand_over),
    ]
    start: list[Stmt] = [Alloc(doubt), Store(doubt, (), index.FALSE)]
    return [*start, *over_ranges(batch, one_system), If(doubt[()], [call])]


def _require_plain(call: Call) -> None:
    if call.attrs or (len(call.inputs), len(call.outputs)) != (SOLVERS[call.function], 1):
        raise Refused(f"only a {call.function} of its own operands, with no keywords, has loops")
    if len(call.inputs[0].shape) < 2 or not call.inputs[-1].shape:
        raise Refused(f"an operand of {call.function} has too few axes")
    if any(
        t.dtype.kind == "c" or (t.dtype.kind, t.dtype.itemsize) == ("f", 2) for t in call.inputs
    ):
        raise Refused(f"a {call.function} of complex numbers or of f16 stays a call")
    dtype = DType.F32 if all(t.dtype is DType.F32 for t in call.inputs) else DType.F64
    if call.outputs[0].dtype is not dtype:
        raise Refused(f"the solution is {dtype.numpy}, which is not the type of {call.outputs[0]}")


def _solved(
    left: Tensor, right: Tensor, doubt: Tensor, variables: tuple[Var, Var, Var], names: Names
) -> list[Stmt]:
    """Overwrite `right` with the solution of `left @ x = right`."""
    (k, row, column), (n, width) = variables, right.shape
    stem = left.name.removesuffix("_left")
    scale = names.tensor(f"{stem}_scale", DType.F64, (n,))
    held, volume = (names.tensor(f"{stem}_{x}", DType.F64) for x in ("held", "volume"))

    def below(first: Expr, *body: Stmt) -> Stmt:
        return Map(row, index.add(first, 1), n, "serial", body)

    def across(first: Expr | int, stop: Expr, *body: Stmt) -> Stmt:
        return Map(column, first, stop, "serial", body)

    def swap(t: Tensor) -> list[Stmt]:
        up, down = Store(t, (k, column), t[row, column]), Store(t, (row, column), held[()])
        return [Alloc(held), Store(held, (), t[k, column]), up, down]

    def subtract(t: Tensor, target: Expr, factor: Expr, source: Expr) -> Stmt:
        return Store(t, (target, column), m.ordered(t[target, column] - factor * t[source, column]))

    largest = m.maximum(scale[k], m.absolute(left[row, k]))
    measure = [Store(scale, (k,), _ZERO), *over_ranges([(row, n)], [Store(scale, (k,), largest)])]
    is_larger = m.greater(m.absolute(left[row, k]), m.absolute(left[k, k]))
    is_moderate = m.logical_and(m.greater(scale[k], _SMALLEST), m.greater(_LARGEST, scale[k]))
    share = m.where(is_moderate, m.absolute(left[k, k]) / scale[k], 0)
    eliminate = [
        below(k, If(is_larger, [across(k, n, *swap(left)), across(0, width, *swap(right))])),
        Store(volume, (), m.ordered(volume[()] * share)),
        below(
            k,
            Store(left, (row, k), left[row, k] / left[k, k]),
            across(index.add(k, 1), n, subtract(left, row, left[row, k], k)),
            across(0, width, subtract(right, row, left[row, k], k)),
        ),
    ]
    up = index.subtract(index.subtract(n, 1), k)
    substitute = [
        below(up, across(0, width, subtract(right, up, left[up, row], row))),
        across(0, width, Store(right, (up, column), right[up, column] / left[up, up])),
    ]
    return [
        *(Alloc(scale), Alloc(volume), Store(volume, (), _ONE)),
        *(Map(k, 0, n, "serial", phase) for phase in (measure, eliminate, substitute)),
        _doubt_unless(doubt, m.greater(volume[()], _LEAST_VOLUME)),
    ]


def _doubt_unless(doubt: Tensor, condition: Expr) -> Stmt:
    return Store(doubt, (), OpCall("logical_or", (doubt[()], OpCall("logical_not", (condition,)))))
