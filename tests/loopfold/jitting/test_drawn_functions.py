"""Drawn functions, on drawn arrays, do under `jit` just what they do in NumPy."""

import warnings

import numpy as np
from hypothesis import event, given, note, settings
from hypothesis import strategies as st

import loopfold as lf
from loopfold.tracing.containers import leaves
from tests.loopfold.jitting.agreement import assert_same

TYPES = "? i1 i2 i4 i8 u1 u2 u4 u8".split() + ["f4", "f8"] * 4 + ["f2", "c8", "c16"] * 2  # noqa: SIM905
SHAPES = [(), (0,), (1,), (4,), (4,), (4, 1), (0, 4), (3, 4), (3, 4), (4, 4), (4, 4), (2, 3, 4)]
LAYOUTS = ["C", "F", "reversed", "spaced", "read-only"]
HOLES = {
    "k": ["0", "1", "2", "-3", "300", "0.5", "-2.0", "True", "np.float32(1.5)", "np.int8(2)", "2j"],
    "axis": ["0", "-1", "1", "None"],
    "n": ["0", "1", "-1", "2"],
    "key": ["0", "-1", "1:", ":-1", "::-1", "..., 1:3", "..., ::2", "None", "...", "1, ...", "5"],
    "places": [
        "[0, -1, 0]",
        "..., [1, 0]",
        "[[0], [1]], [1, 0]",
        "[0, 4]",
        "1, [0, 0]",
        "[1], None, 0",
    ],
    "op": ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<<"],
    "test": ["<", ">=", "==", "!="],
    "type": ["'f4'", "float", "bool", "complex"],
}
# These give NumPy's very bits, so any step may follow them.
EXACT = """
    {x} {op} {y}; {x} {op} {k}; {k} {op} {x}; {x} {test} {y}; {x} {test} {k}; -{x}; ~{x}; {x} ** 2
    np.floor({x}); np.sign({x}); np.isnan({x}); np.round({x}, {n}); np.fmod({x}, {y})
    np.heaviside({x}, {y}); np.isclose({x}, {y}); np.isclose({x}, {k}); np.modf({x})[{n}]
    np.divmod({x}, {y})[1]; np.gcd({x}, {y}); np.bitwise_count({x}); np.logical_xor({x}, {y})
    np.add({x}, {y}, dtype={type}); np.subtract.outer({x}, {k}); {x}.astype({type})
    np.where({x} > 0, {y}, {k}); {x}[{key}]; {x}[{places}]; {x}.T; {x}.copy(); np.asarray({x})
    {x}.reshape(2, -1); {x}.ravel(); {x}.flatten('F'); np.ascontiguousarray({x}); {x}.squeeze()
    np.expand_dims({x}, {n}); np.flip({x}, {axis}); np.roll({x}, {n}, {axis}); np.tril({x}, {n})
    np.broadcast_to({x}, (3, 4)); {x}.diagonal({n}); np.pad({x}, 1); np.pad({x}, (2, 1), 'reflect')
    np.concatenate([{x}, {y}], {axis}); np.stack([{x}, {y}], {n}); np.diff({x}, axis={n})
    np.zeros_like({x}); np.full(4, {k}); np.arange(len({x})); np.take({x}, {y}, {axis}); {x}[{y}]
    {x}.argmax({axis}); np.any({x}, {axis}); np.count_nonzero({x}, {axis}); np.cumsum({x}, {axis})
    np.repeat({x}, 2, {axis}); {x}.real; {x}.imag; {x}.conj()
"""
WRITES = """
    {x} {op}= {y}; {x} {op}= {k}; {x}[{key}] = {y}; {x}[{key}] = {k}; {x}[{key}] += {y}[{key}]
    {x}[1:] = {x}[:-1]; {x}[{y} > 0] = {k}; {x}[{x} < 1] = {x}[{x} < 1] * 2; {x}[{y} > 1] -= {k}
    {x}[{places}] = {y}; {x}[{places}] += {k}; np.add.at({x}, [0, 0, -1], 2)
    np.multiply({x}, {y}, out={x}); np.subtract({y}, {k}, out={x}, where={y} > 0)
    np.copyto({x}, {y}); np.copyto({x}, {k}); {x}.real = {y}; {x}.imag[{key}] = {k}
"""
# These may differ in the last bits or in the sign of a zero, so they come last.
CLOSE = """
    np.sum({x}, {axis}); {x}.prod({axis}); {x}.mean({axis}, keepdims=True); np.var({x}, {axis})
    np.std({x}, {axis}, ddof=1); {x}.max({axis}); np.min({x}, {axis}, initial=1, where={y} > 0)
    np.sum({x}, {axis}, where={y} != 0); np.mean({x}, {axis}, where={y} != 0); {x}[{y} > 0].sum()
    np.nansum({x}, {axis}); np.nanmean({x}, {axis}); np.nanvar({x}, {axis}); np.nanmax({x}, {axis})
    np.nanargmin({x}, {axis}); np.linalg.norm({x}, axis={axis}); np.linalg.norm({x}, 3, -1)
    np.maximum({x}, {y}); np.clip({x}, {k}, {y}); np.nan_to_num({x}); np.exp({x}); np.tanh({x})
    np.logaddexp({x}, {y}); np.hypot({x}, {k}); np.nextafter({x}, {y}); {x} ** {k}; abs({x})
    {x} @ {y}; np.sort({x}, {axis}); np.median({x}, {axis}); np.fft.fft({x})
"""
# What `jit` is documented to leave to NumPy.
FALLBACKS = (
    *("depends on its value", "depends on NumPy's version", "view that is not traced"),
    *(
        "imaginary part",
        "of clip is not traced",
        "values of where",
        "empty",
        "holds itself",
        "by one mask",
    ),
    *("an index is traced only", "returns a ndarray", "boolean index did not match", "read-only"),
)


def templates(text):
    return [part.strip() for line in text.splitlines() for part in line.split(";") if part.strip()]


def draw_argument(random):
    """A function that makes the same argument afresh."""
    if random.random() < 0.1:
        number = random.choice([2, 0.5, -1.5, True, np.float32(2), np.float64("inf"), np.uint8(3)])
        number = random.choice([number, number, 1 - 2j, np.complex64(1j), np.float16(0.5)])
        return lambda: number
    dtype, shape = np.dtype(random.choice(TYPES)), random.choice(SHAPES)
    values = [0, 1, 2, 3, *([] if dtype.kind in "bu" else [-1, -2])] * 3
    if random.random() < 0.5 and dtype.kind in "iu":
        values += [np.iinfo(dtype).min, np.iinfo(dtype).max]
    elif random.random() < 0.5 and dtype.kind == "f":
        values += [np.nan, np.inf, -np.inf, -0.0, 0.5, -2.5]
    elif dtype.kind == "c":
        values += [1j, 2 - 1j, -0.5 + 3j, 1 + 1j] * 4
    count, layout = int(np.prod(shape)), random.choice(LAYOUTS if shape else "C")
    model = np.array([random.choice(values) for _ in range(count)], dtype).reshape(shape)

    def make():
        if layout == "spaced":
            return np.repeat(model, 2, axis=-1)[..., ::2]
        array = model.copy("F" if layout == "F" else "C")
        array.flags.writeable = layout != "read-only"
        return np.flip(array) if layout == "reversed" else array

    return make


def compiled(lines, names):
    source = "\n    ".join(["def drawn(a, b, c):", *lines, f"return {', '.join(names)}"])
    exec(source, namespace := {"np": np})
    return source, namespace["drawn"]


def outcome(function, makers):
    arguments = [make() for make in makers]
    try:
        return function(*arguments), None, arguments
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        return None, error, arguments


def draw_function(random, makers):
    """Steps that NumPy accepts, and now and then a last one that it does not."""
    lines, names, steps = [], ["a", "b", "c"], random.randint(1, 6)
    for _ in range(40):
        last = len(lines) == steps - 1
        group = random.choice([EXACT, WRITES, *[CLOSE if last else EXACT] * 2])
        holes = {hole: random.choice(options) for hole, options in HOLES.items()}
        x, y = random.choice(names + names[3:]), random.choice(names)
        line = random.choice(templates(group)).format(x=x, y=y, **holes)
        if group is WRITES:
            target, source = outcome(compiled(lines, [x, y])[1], makers)[0]
            if np.asarray(source).dtype.kind in "fc" and np.asarray(target).dtype.kind in "iu":
                continue  # A float that an integer cannot hold has no specified value.
        made = [] if group is WRITES else [f"v{len(lines)}"]
        line = " = ".join([*made, line])
        fails = outcome(compiled([*lines, line], names)[1], makers)[1] is not None
        if not fails or random.random() < 0.04:
            lines, names = [*lines, line], names + made
            if fails or last:
                break
    return compiled(lines, names[3:] or ["None"])


def check(random, backend):
    makers = [draw_argument(random) for _ in range(3)]
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        source, function = draw_function(random, makers)
        note(f"{source}\n{[make() for make in makers]}")
        expected, expected_error, theirs = outcome(function, makers)
        actual, error, ours = outcome(lf.jit(function, backend=backend), makers)
    if expected_error is not None:
        assert isinstance(error, type(expected_error))
        event("raises")
        return
    assert error is None
    has_half = any(getattr(x, "dtype", None) == "f2" for x in (*theirs, *leaves(expected)))
    assert_same(actual, expected, tolerance=2e-3 if has_half else 1e-5)
    assert_same(ours, theirs)
    for warning in caught:
        if warning.category is lf.FallbackWarning:
            event("falls back")
            assert any(cause in str(warning.message) for cause in FALLBACKS), warning.message


@settings(max_examples=120)
@given(st.randoms(use_true_random=True))
def test_evaluated(random):
    check(random, "numpy")


@settings(max_examples=25)
@given(st.randoms(use_true_random=True))
def test_compiled(random):
    check(random, "llvm")
