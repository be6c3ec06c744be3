"""What people type is either refused or read as a program that computes what Python does."""

from random import Random

import numpy as np
import pytest
from returns.result import Failure, Success

import loopfold as lf
from loopfold.testing import run_as_python
from loopfold.translators.analyses.verify import verify

SIGNATURE = (
    "def f(A: f32[N], D: f64[N], K: i32[N], S: i8[N], U: u8[N], W: u64[N], B: bool[N], x: f32, "
    "C: InOut[f64[N]], E: InOut[f32[N]]):\n"
)
PYTHON_RAISES = (ArithmeticError, TypeError, ValueError)


def arguments_of(size):
    columns = {
        "A": np.array([0.1, -2.7, 0.0, 16777216.0, 3.3], "f4"),
        "D": np.array([0.1, 1e-3, -7.5, 0.0, 2.0]),
        "K": np.array([3, -7, 0, 2**31 - 1, 2], "i4"),
        "S": np.array([127, -128, 0, 5, 1], "i1"),
        "U": np.array([255, 0, 3, 200, 1], "u1"),
        "W": np.array([2**64 - 1, 0, 3, 2**63, 1], "u8"),
        "B": np.array([True, False, True, True, False]),
        "C": np.zeros(5),
        "E": np.zeros(5, "f4"),
    }
    return {name: column[:size] for name, column in columns.items()} | {"x": np.float32(0.7)}


def agrees(body, sizes=(0, 1, 2, 5)):
    """Assert that the parsed program is Python's meaning. False if Python gives it none."""
    text = SIGNATURE + "".join(f"    {line}\n" for line in body.split("\n"))
    program = lf.parse(text).unwrap()
    assert verify(program) == Success(program), text
    assert lf.parse(str(program)) == Success(program), text
    compared = False
    for arguments in map(arguments_of, sizes):
        try:
            expected = run_as_python(text, arguments)
        except PYTHON_RAISES:
            continue
        actual = run_as_python(program, arguments, strict=True)
        for name in expected:
            np.testing.assert_array_equal(
                actual[name], expected[name], err_msg=f"{text}\n{program}"
            )
        compared = compared or len(arguments["A"]) > 0
    return compared


def is_refused(body):
    text = SIGNATURE + "".join(f"    {line}\n" for line in body.split("\n"))
    return isinstance(lf.parse(text), Failure)


@pytest.mark.parametrize(
    "expression",
    [
        "A[i] * 0.1", "A[i] * (1 / 3)", "A[i] * (i / 3)", "A[i] * i", "A[i] + K[i]", "K[i] / 2",
        "S[i] + 1", "S[i] * i", "U[i] - 1", "U[i] < -1", "S[i] < 300", "W[i] > K[i]",
        "W[i] > i - 2", "K[i] // -2", "K[i] % -3", "-7 // (i + 1)", "A[i] ** 2", "2.0 ** i",
        "i ** 2", "(i + 1) ** -1", "1 << i", "(i < 2) + (i < 3)", "B[i] + B[i]", "B[i] + True",
        "-(i < 2)", "~(i < 2)", "~B[i]", "(i < 2) * A[i]", "(i < 2 and B[i]) * A[i]",
        "0 < i <= 3 != K[i]", "not A[i]", "A[i] if i > 1 else 0.1", "(A[i] if i > 1 else 0.1) * 3",
        "(A[i] if i > 1 else 0.1) * x", "(1 if B[i] else 0.5) * A[i]",
        "(K[i] if B[i] else A[i]) + 1", "(S[i] if B[i] else 127) + 1", "A[i] and 0.1",
        "K[i] or A[i]", "max(A[i], 0.1) * 3", "min(nan, A[i])", "min(A[i], nan)",
        "max(i, 2, N - 2) * A[i]", "abs(S[i])", "abs(i - 3) * A[i]", "sqrt(2) * A[i]",
        "sqrt(K[i])", "where(K[i], A[i], 0.1)", "where(B[i], 1, 2) * A[i]", "maximum(i, 2) * A[i]",
        "+A[i]", "f32(0.1) * 3", "u8(i - 3)", "i32(2.7)", "fma(A[i], 0.1, x)", "erf(0.5)",
        "A[N - 1 - i]", "i64(i) * 6364136223846793005 // 8", "i * 2654435761 % 1024",
        "exp(S[i])", "f16(A[i]) * 0.1 + S[i]", "real(A[i] * (2 - 0.3j))",
        "(c64(x, A[i]) / 3j).imag", "imag(0.3j * D[i] * x)", "real((3 + 7j) / (D[i] + 0.1))",
        "imag(exp(-2j * i / N))", "((i + 0.1j) / (3 - 7j * i)).real * x", "abs(complex(i, 2) ** 3)",
        "conjugate(D[i] + 1j).imag", "bool(c128(A[i]))", "i * 1j == 2j", "A[i].real + x.imag",
        "(A[i] * 1j if B[i] else 0.5).imag", "imag(from_parts(A[i], 0.1))", "(-1j).real",
    ],
)  # fmt: skip
def test_expression(expression):
    assert agrees(f"for i in range(N):\n    C[i] = {expression}\n    E[i] += {expression}")


@pytest.mark.parametrize(
    "body",
    [
        "s = 0.0\nfor i in range(N):\n    s += A[i]\nfor i in range(N):\n    C[i] = sqrt(s / N)",
        "s = 0\nfor i in range(N):\n    s += A[i] * x\n    C[i] = s",
        "s = 0.1\nfor i in range(N):\n    s += A[i]\n    C[i] = s",
        "for j in range(N):\n    s = 0.1\n    for i in range(j):\n        s += A[i]\n    E[j] = s",
        "s = 0.0\nfor i in range(N):\n    s = s * 0.5 + A[i]\n    C[i] = s",
        "s = 0.1\nfor i in range(N - 1):\n    s += A[i]\nfor i in range(N):\n    C[i] = s * 3",
        "m = -inf\nfor i in range(N):\n    if A[i] > m:\n        m = A[i]\n    C[i] = m",
        "m = -inf\nfor i in range(N):\n    m = max(m, A[i])\n    C[i] = m",
        "m = -inf\nfor i in range(N):\n    m = maximum(m, A[i])\n    C[i] = m",
        "n = 0\nfor i in range(N):\n    if B[i]:\n        n += 1\n    C[i] = n * A[i]",
        "h = 1.0\nfor i in range(N):\n    h = h / 3\n    C[i] = h * A[i]",
        "s = 0.0\nfor i in range(N):\n  if B[i]:\n    s += A[i]\n  m = s / N\n  C[i] = A[i] - m",
        "for i in range(N):\n  s = 0.0\n  for j in range(i):\n    s += A[j]\n  E[i] = s / (i + 1)",
        "s = 0\nfor i in range(N):\n    s += A[i] * 0.3j + x\n    C[i] = s.imag",
        "z = 1j\nfor i in range(N):\n    z = z * z + 0.3\n    C[i] = z.real * A[i]",
        "eps = 1e-5\nfor i in range(N):\n    C[i] = A[i] + eps",
        "seen = False\nfor i in range(N):\n    seen = seen or A[i] < 0\n    C[i] = seen",
        "best = 0\nfor i in range(N):\n    if A[i] > A[best]:\n        best = i\n    C[i] = best",
        "for i in range(N):\n  if B[i]:\n    y = A[i]\n  else:\n    y = 0\n  C[i] = y",
        "h = 7\nfor i in range(N):\n    h = (h * 31 + i) % 1000\n    C[i] = h",
        "p = 1\nfor i in range(N):\n    p *= K[i]\n    C[i] = p",
        "for i in range(N):\n    old = C[i]\n    C[i] = 5\n    E[i] = old",
        "for i in range(N):\n    _0 = A[i] * x\n    C[i] = _0\n    E[i] = _0",
        "for i in range(1, N, 2):\n    C[i] = i",
        "for i in range(N - 1, -1, -1):\n    C[i] = i + C[min(i + 1, N - 1)] * 2",
        "for i in range(N - 1, 0, -3):\n    for j in range(i, N, 2):\n        C[j] += i",
        "for i in range(N):\n    for j in range(K[i] % 3):\n        C[i] += j + 1",
    ],
)
def test_statements(body):
    assert agrees(body)


def random_expression(random, depth, leaves):
    if depth == 0 or random.random() < 0.2:
        return random.choice(leaves)
    a, b, c = (random_expression(random, depth - 1, leaves) for _ in range(3))
    sign = random.choice(
        ["+", "-", "*", "+", "*", "/", "//", "%", "<", "==", ">=", "&", "^", ">>", "and", "or"]
    )
    return random.choice(
        [
            *[f"({a} {sign} {b})"] * 8,
            *[f"({a} if {b} else {c})"] * 2,
            f"({a} < {b} <= {c})",
            f"({a} ** 2)",
            f"({random.choice(['-', '~', 'not '])}{a})",
            f"{random.choice(['abs', 'sqrt', 'f32', 'f64', 'bool', 'floor', 'sign'])}({a})",
            f"{random.choice(['min', 'max', 'maximum', 'logical_or'])}({a}, {b})",
            f"where({a}, {b}, {c})",
        ]
    )


def random_store(random):
    leaves = [f"{name}[i]" for name in "AADKSUWB"] + [
        "x",
        "i",
        "i",
        "N",
        "0",
        "1",
        "-3",
        "200",
        "0.1",
        "-2.5",
        "True",
    ]
    value = random_expression(random, random.randrange(1, 4), leaves)
    return f"for i in range(N):\n    C[i] = {value}"


def random_block(random, loops, depth):
    leaves = ["s", "s", "t", "x", "0", "1", "0.0", "0.1", *loops]
    leaves += [f"{name}[{loop}]" for loop in loops for name in "AAAK"]

    def value():
        a, b, c = (random.choice(leaves) for _ in range(3))
        return random.choice(
            [a, a, f"{a} * {b}", f"{a} / 3", f"max({a}, {b})", f"{a} if {c} else {b}"]
        )

    def nested(header, inner):
        return [header, *(f"    {line}" for line in random_block(random, inner, depth - 1))]

    lines = []
    for _ in range(random.randrange(1, 4)):
        form, loop = random.randrange(7 if depth else 4), f"i{len(loops)}"
        if form < 3 or (form == 3 and not loops):
            lines.append(f"{random.choice('sst')} {random.choice(['=', '+='])} {value()}")
        elif form == 3:
            lines.append(f"{random.choice('CE')}[{loops[-1]}] += {value()}")
        elif form == 4:
            lines += nested(f"if {value()} > 0:", loops)
            lines += nested("else:", loops) if random.random() < 0.5 else []
        else:
            stop = random.choice(["N", "N - 1", *loops])
            lines += nested(f"for {loop} in range({stop}):", [*loops, loop])
    return lines


def random_locals(random):
    starts = [f"{name} = {random.choice(['0', '0.0', '0.1', 'x'])}" for name in "st"]
    ending = [
        "for k in range(N):",
        f"    {random.choice('CE')}[k] += {random.choice(['s', 't', 's * 3'])}",
    ]
    return "\n".join([*starts, *random_block(random, [], 2), *ending])


@pytest.mark.slow
@pytest.mark.parametrize(("write", "count"), [(random_store, 200), (random_locals, 80)])
def test_random_text_is_exact_or_refused(write, count):
    bodies = [write(Random(seed)) for seed in range(count)]
    assert sum(agrees(body) for body in bodies if not is_refused(body)) > count / 3
