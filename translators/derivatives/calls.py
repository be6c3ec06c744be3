"""The derivatives of library calls. Those of matrix products are products too, for BLAS to do."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from loopfold.adt import (
    Alloc,
    Body,
    Call,
    Const,
    DType,
    Expr,
    If,
    OpCall,
    Refused,
    Stmt,
    Store,
    Tensor,
    cast,
    index,
    transform,
)
from loopfold.adt.index import ONE
from loopfold.adt.library import TAKE_A_LIST, call_arguments
from loopfold.adt.notation import m
from loopfold.translators.analyses.accesses import reads
from loopfold.translators.analyses.sites import Frames
from loopfold.translators.derivatives.activity import NoDerivative
from loopfold.translators.derivatives.chain_rule import nothing_from_zero
from loopfold.translators.derivatives.nests import Builder, Indices, add_to
from loopfold.translators.rewrites.loops.calls import AS_LOOPS

_MOVES = """take take_along_axis choose select repeat tile resize append insert delete flip fliplr
    flipud rot90 transpose rollaxis reshape ravel squeeze swapaxes moveaxis diag diagflat diagonal
    tril triu meshgrid broadcast_arrays atleast_1d atleast_2d atleast_3d split array_split hsplit
    vsplit dsplit unstack copy"""
"""The functions that only copy the elements of their float operands."""


class _Adjoint:
    """Writes the backward sweep of one Call, in operations on whole tensors."""

    def __init__(self, call: Call, adjoints: Mapping[Tensor, Tensor], build: Builder) -> None:
        self.call, self.adjoints, self.build = call, adjoints, build
        self.statements: list[Stmt] = []
        self.dtype = call.outputs[-1].dtype

    def new(self, shape: Sequence[Expr], dtype: DType | None = None) -> Tensor:
        tensor = self.build.tensor("w", dtype or self.dtype, shape)
        self.statements.append(Alloc(tensor))
        return tensor

    def made(self, shape: Sequence[Expr], element: Callable[[Indices], Expr]) -> Tensor:
        dtype = element(tuple(shape)).dtype
        self.statements.append(self.build.fill(tensor := self.new(shape, dtype), element))
        return tensor

    def called(
        self, function: str, shape: Sequence[Expr], *inputs: Tensor, **attrs: Hashable
    ) -> Tensor:
        result = self.new(shape)
        self.statements.append(Call(function, inputs, (result,), (*attrs.items(),)))
        return result

    def transposed(self, x: Tensor) -> Tensor:
        return self.made(_swapped(x.shape), lambda at: x[_swapped(at)])

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        """One of the two has all the leading axes."""
        batch = max(a.shape[:-2], b.shape[:-2], key=lambda s: (len(s), -s.count(ONE)))
        return self.called("matmul", (*batch, a.shape[-2], b.shape[-1]), a, b)

    def gain(self, x: Tensor, shape: Sequence[Expr], amount: Callable[[Indices], Expr]) -> None:
        """Add to an operand's adjoint, summing over the axes along which it was broadcast."""

        def add(at: Indices) -> Stmt:
            own = zip(at[len(at) - len(x.shape) :], x.shape, strict=True)
            place = tuple(Const(0) if size is ONE else i for i, size in own)
            return add_to(self.adjoints[x], place, cast(amount(at), x.dtype))

        if x in self.adjoints:
            self.statements.append(self.build.over(shape, add))


def _swapped(axes: Sequence[Expr]) -> Indices:
    return (*axes[:-2], axes[-1], axes[-2])


def _matmul(to: _Adjoint, g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> None:
    if a in to.adjoints:
        da = to.product(g, to.transposed(b))
        to.gain(a, da.shape, da.__getitem__)
    if b in to.adjoints and len(b.shape) == 2:
        rows = tuple(range(len(a.shape) - 1))
        to.gain(b, b.shape, to.called("tensordot", b.shape, a, g, axes=(rows, rows)).__getitem__)
    elif b in to.adjoints:
        db = to.product(to.transposed(a), g)
        to.gain(b, db.shape, db.__getitem__)


def _tensordot(to: _Adjoint, g: Tensor, y: Tensor, *inputs: Tensor) -> None:
    given, keywords = call_arguments("tensordot", inputs, dict(to.call.attrs))
    a, b = given[:2]
    axes = keywords.get("axes", given[2] if given[2:] else 2)
    if isinstance(axes, int):
        axes = range(-axes, 0), range(axes)
    of_a, of_b = (
        [axis % len(x.shape) for axis in ([each] if isinstance(each, int) else each)]
        for x, each in zip((a, b), axes, strict=True)
    )
    places = tuple(range(len(g.shape)))
    split = len(a.shape) - len(of_a)
    for x, own, other, theirs, in_g in (
        (a, of_a, b, of_b, places[split:]),
        (b, of_b, a, of_a, places[:split]),
    ):
        if x in to.adjoints:
            free = tuple(axis for axis in range(len(other.shape)) if axis not in theirs)
            order = [axis for axis in range(len(x.shape)) if axis not in own]
            order += [own[theirs.index(axis)] for axis in sorted(theirs)]
            dx = to.called("tensordot", [x.shape[n] for n in order], g, other, axes=(in_g, free))
            to.gain(x, x.shape, partial(_permuted, dx, order))


def _permuted(x: Tensor, order: Sequence[int], at: Indices) -> Expr:
    return x[tuple(at[axis] for axis in order)]


def _solve(to: _Adjoint, g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> None:
    """db = solve(a.T, g), and da = -db @ y.T."""
    rank = len(y.shape)
    if len(b.shape) == 1:
        g, y = (to.made((*x.shape, ONE), partial(_permuted, x, range(rank))) for x in (g, y))
    db = to.called("linalg.solve", g.shape, to.transposed(a), g)
    to.gain(b, db.shape[:rank], lambda at: db[(*at, Const(0))[: len(db.shape)]])
    if a in to.adjoints:
        da = to.product(db, to.transposed(y))
        to.gain(a, da.shape, lambda at: -da[at])


def _inv(to: _Adjoint, g: Tensor, y: Tensor, a: Tensor) -> None:
    """da = -y.T @ g @ y.T."""
    turned = to.transposed(y)
    da = to.product(turned, to.product(g, turned))
    to.gain(a, a.shape, lambda at: -da[at])


def _slogdet(to: _Adjoint, g: Tensor, y: Tensor, a: Tensor) -> None:
    """da = g * inv(a).T."""
    inverse = to.called("linalg.inv", a.shape, a)
    to.gain(a, a.shape, lambda at: g[at[:-2]] * inverse[_swapped(at)])


def _det(to: _Adjoint, g: Tensor, y: Tensor, a: Tensor) -> None:
    _slogdet(to, to.made(g.shape, lambda at: g[at] * y[at]), y, a)


def _cholesky(to: _Adjoint, g: Tensor, y: Tensor, a: Tensor) -> None:
    """da = lower(s + s.T), for s = inv(y).T @ lower(y.T @ g) @ inv(y)."""

    def lower(at: Indices, x: Expr) -> Expr:
        return m.where(m.less(*at[-2:]), 0, m.where(m.equal(*at[-2:]), x * 0.5, x))

    inner, inverse = to.product(to.transposed(y), g), to.called("linalg.inv", y.shape, y)
    inner = to.made(a.shape, lambda at: lower(at, inner[at]))
    s = to.product(to.transposed(inverse), to.product(inner, inverse))
    to.gain(a, a.shape, lambda at: lower(at, s[at] + s[_swapped(at)]))


def _gammaln(to: _Adjoint, g: Tensor, y: Tensor, x: Tensor) -> None:
    """dx = g * digamma(x)."""
    slope = to.called("scipy.special:psi", y.shape, x)
    to.gain(x, y.shape, lambda at: nothing_from_zero(g[at], g[at] * slope[at]))


def _moved(to: _Adjoint, x: Tensor) -> None:
    """Make the call on x's places, and again on zeros, to see where each element went."""
    call, traces = to.call, []
    # Beside an operand of a narrower type, the places could be rounded.
    floats = dict.fromkeys(each for each in call.inputs if each.dtype.kind == "f" and each is not x)
    blanks = {each: to.made(each.shape, lambda _: Const(0, DType.F64)) for each in floats}
    for scale in (1, 0):
        places = to.made(x.shape, partial(_numbered, x.shape, scale))
        traces.append(tuple(to.new(y.shape, DType.F64) for y in call.outputs))
        inputs = tuple(places if each is x else blanks.get(each, each) for each in call.inputs)
        to.statements.append(Call(call.function, inputs, traces[-1], call.attrs))
    flat = to.made([index.product(x.shape)], lambda _: Const(0, x.dtype))

    def scatter(g: Tensor, source: Tensor, blank: Tensor, at: Indices) -> Stmt:
        is_ours = m.logical_and(m.equal(blank[at], 0), m.not_equal(source[at], 0))
        place = cast(source[at], DType.I64) - 1
        return If(is_ours, [add_to(flat, (place,), cast(g[at], flat.dtype))])

    for y, source, blank in zip(call.outputs, *traces, strict=True):
        if y in to.adjoints:
            scattered = partial(scatter, to.adjoints[y], source, blank)
            to.statements.append(to.build.over(y.shape, scattered))
    to.gain(x, x.shape, lambda at: flat[index.flat(at, x.shape)])


def _numbered(shape: Sequence[Expr], scale: int, at: Indices) -> Expr:
    return cast(index.multiply(index.add(index.flat(at, shape), 1), scale), DType.F64)


_RULES: Mapping[str, Callable[..., None]] = {
    "matmul": _matmul,
    "linalg.matmul": _matmul,
    "dot": _matmul,
    "tensordot": _tensordot,
    "linalg.solve": _solve,
    "linalg.inv": _inv,
    "linalg.det": _det,
    "linalg.slogdet": _slogdet,
    "linalg.cholesky": _cholesky,
    "scipy.special:gammaln": _gammaln,
}


def call_adjoint(
    call: Call, adjoints: Mapping[Tensor, Tensor], build: Builder
) -> list[Stmt] | None:
    """The backward sweep of a Call that has a rule."""
    to, rule, y = _Adjoint(call, adjoints, build), _RULES.get(call.function), call.outputs[-1]
    attrs = dict(call.attrs)
    if call.function in (*_MOVES.split(), *TAKE_A_LIST) and "dtype" not in attrs:
        for x in dict.fromkeys(x for x in call.inputs if x in adjoints):
            _moved(to, x)
    elif rule is None or (attrs and (rule is not _tensordot or len(call.inputs) != 2)):
        return None
    elif rule is _matmul and any(len(x.shape) < 2 for x in call.inputs):
        return None  # The adjoint of a product with a vector is best as loops, which can fuse.
    elif call.function == "dot" and len(call.inputs[1].shape) > 2:
        return None  # This one is no matmul.
    elif y in adjoints:
        rule(to, adjoints[y], y, *call.inputs)
    cleared = (adjoints[y] for y in call.outputs if y in adjoints)
    return [*to.statements, *(build.zeros(g)[-1] for g in cleared)]


def without_idle_nans(
    backward: list[Stmt], g: Tensor, frames: Frames, build: Builder
) -> list[Stmt]:
    """BLAS takes 0 * NaN to be NaN. A product with `g` that has a NaN is done again, in loops."""

    def careful(node: Any) -> Expr | None:
        match node:
            case OpCall("unordered", (OpCall("fma", (a, b, total)),)):
                return total + nothing_from_zero(a if g in reads(a) else b, a * b)
        return None

    def checked(statement: Stmt) -> list[Stmt]:
        match statement:
            case Call("matmul" | "tensordot" as function, inputs, [w]) if g in inputs:
                has_nan = build.tensor("has_nan", DType.BOOL)
                search = build.over(w.shape, partial(_note_nan, has_nan, w))
                again = transform(Body(AS_LOOPS[function](statement, frames, build)), careful)
                return [statement, *build.zeros(has_nan), search, If(has_nan[()], again.statements)]
        return [statement]

    return [each for statement in backward for each in checked(statement)]


def _note_nan(has_nan: Tensor, x: Tensor, at: Indices) -> Stmt:
    return Store(has_nan, (), m.logical_or(has_nan[()], m.isnan(x[at])))


def spelled_out(call: Call, frames: Frames, build: Builder) -> list[Stmt]:
    """Statements that do what a Call does, and that have derivatives."""
    attrs, [x, *_], [y, *_] = dict(call.attrs), call.inputs, call.outputs
    if call.function == "sort" and "arguments" not in attrs:
        order = build.tensor("order", DType.I64, y.shape)
        along = (("axis", attrs.get("axis", -1)),)
        ordering = Call("argsort", (x,), (order,), call.attrs)
        return [Alloc(order), ordering, Call("take_along_axis", (x, order), (y,), along)]
    if call.function == "trace" and not attrs and len(x.shape) == 2:
        diagonal = build.over(
            [index.minimum(*x.shape)], lambda at: add_to(y, (), cast(x[at * 2], y.dtype))
        )
        return [Store(y, (), Const(0, y.dtype)), diagonal]
    name = call.function if ":" in call.function else f"numpy.{call.function}"
    if call.function not in AS_LOOPS or call.function.startswith("linalg."):
        options = " with options" if attrs and call.function in _RULES else ""
        raise NoDerivative(call, f"{name} has no derivative{options}")
    try:
        return AS_LOOPS[call.function](call, frames, build)
    except Refused as refused:
        raise NoDerivative(call, f"this call of {name} has no derivative: {refused}") from None
