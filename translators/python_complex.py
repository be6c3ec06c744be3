"""Where Python's own complex numbers take other steps than NumPy's, and so have other bits."""

from loopfold.adt import Const, Expr, OpCall

LARGEST_WHOLE_POWER = 100
"""Python multiplies out no higher one."""


def parts(z: Expr) -> tuple[Expr, Expr]:
    """The real and the imaginary part."""
    return OpCall("real", (z,)), OpCall("imag", (z,))


def size(z: Expr) -> Expr:
    """`abs(z)`, which is the same for one of NumPy's scalars."""
    return OpCall("hypot", parts(z))


def quotient(a: Expr, b: Expr) -> Expr:
    """`a / b`. NumPy multiplies by the reciprocal of what Python divides by."""
    (x, y), (c, d) = parts(a), parts(b)
    is_flat = OpCall("greater_equal", (OpCall("absolute", (c,)), OpCall("absolute", (d,))))

    def either(flat: Expr, steep: Expr) -> Expr:
        return OpCall("where", (is_flat, flat, steep))

    larger, smaller = either(c, d), either(d, c)
    ratio = smaller / larger
    tops = either(x + y * ratio, x * ratio + y), either(y - x * ratio, y * ratio - x)
    return OpCall("from_parts", tuple(top / (larger + smaller * ratio) for top in tops))


def whole_power(z: Expr, n: int) -> Expr:
    """`z ** n`."""
    product: Expr = Const(1, z.dtype)
    for bit in range(abs(n).bit_length()):
        product, z = product * z if abs(n) >> bit & 1 else product, z * z
    return quotient(Const(1, z.dtype), product) if n < 0 else product
