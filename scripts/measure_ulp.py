"""Measure the worst error of each compiled elementary function, as a table for docs/numbers.md.

python scripts/measure_ulp.py [--stride N] [--between LOW HIGH] [--batches N] [FUNCTION ...]

The tests share this script's samples and references, which use nothing of the compiler.
"""

import argparse
import math
from collections.abc import Iterable, Iterator, Sequence

import mpmath
import numpy as np

import loopfold as lf
from loopfold.translators.lowering.elementary import EXPANDED

Operands = Sequence[np.ndarray]
BINARY = ("arctan2", "hypot", "power")
NOT_IN_NUMPY = ("erf", "erfc")  # Their f64 reference is mpmath, which is slow.
BATCH = 2**16


@np.errstate(all="ignore")
def reference(name: str, operands: Operands) -> np.ndarray:
    """The function in a wider type: f64 for f32, and long double for f64."""
    single = operands[0].dtype == np.float32
    if name not in NOT_IN_NUMPY:
        return getattr(np, name)(*(x.astype("d" if single else "g") for x in operands))
    rounded, exact = getattr(math, name), getattr(mpmath, name)
    if single:
        return np.array(list(map(rounded, operands[0].tolist())))
    with mpmath.workprec(80):
        values = (str(exact(x) if 0 < abs(x) < 28 else rounded(x)) for x in operands[0])
        return np.array([np.longdouble(value) for value in values])


@np.errstate(all="ignore")
def ulp_errors(actual: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Errors in units of the exact value's last place. A wrong NaN or sign is infinitely wrong."""
    info = np.finfo(actual.dtype)
    overflow = np.ldexp(exact.dtype.type(1), info.maxexp)  # Infinity counts as the next float.
    actual, exact = (np.clip(x.astype(exact.dtype), -overflow, overflow) for x in (actual, exact))
    _, exponent = np.frexp(np.maximum(abs(exact), info.smallest_normal))
    errors = np.ldexp(abs(actual - exact), info.nmant + 1 - np.minimum(exponent, info.maxexp))
    errors[np.isnan(errors) | (np.signbit(actual) != np.signbit(exact))] = np.inf
    errors[np.isnan(actual) & np.isnan(exact)] = 0
    return errors


@np.errstate(all="ignore")
def samples(name: str, dtype: type[np.floating], count: int, seed: int = 0) -> Operands:
    """`count` operands from each kind of place where such functions go wrong."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)

    def sign() -> np.ndarray:
        return rng.choice([-1.0, 1.0], count)

    def octaves(low: float, high: float) -> np.ndarray:
        return sign() * 2 ** rng.uniform(low, high, count)

    def near(centres: np.ndarray) -> np.ndarray:
        return centres * (1 + octaves(-info.nmant - 2, -2))

    log_range = np.array([info.minexp - info.nmant, info.minexp, info.maxexp])
    landmarks = [0.5, 1, 2, math.sqrt(2), math.sqrt(2) - 1, math.pi / 2, 2.0**60, float(info.max)]
    ends = [*log_range, *(log_range * math.log(2)), (info.maxexp + 1) * math.log(2)]
    kinds = [
        np.frombuffer(rng.bytes(count * info.bits // 8), dtype),
        rng.uniform(-1, 1, count),
        rng.uniform(-8, 8, count) * (3.5 if name == "erfc" else 1),
        rng.uniform(-1.1, 1.1, count) * info.maxexp,
        octaves(-30, 40),
        octaves(info.minexp - info.nmant, info.minexp + 2),
        near(sign() * rng.choice(landmarks, count)),
        near(rng.choice(ends, count)),
        near(rng.integers(-60, 60, count) * math.log(2) / 4),
        np.rint(octaves(0, 32)) * (math.pi / 2),
    ]
    x = np.concatenate([kind.astype(dtype) for kind in kinds])
    if name not in BINARY:
        return (x,)
    if name != "power":
        related = x * rng.uniform(-3, 3, x.size)
    else:  # Exponents that spread the result over the whole range, half of them whole numbers.
        related = rng.uniform(-1.2, 1.1, x.size) * info.maxexp / np.log2(abs(x))
        related[::2] = np.rint(related[::2])
    return np.tile(x, 2), np.concatenate([rng.permutation(x), related.astype(dtype)])


def every_f32(stride: int, between: Sequence[float] | None) -> Iterator[Operands]:
    """Every stride-th bit pattern, in batches."""
    first, stop = sorted(np.float32(between).view(np.uint32).tolist()) if between else (0, 2**32)
    for start in range(first, stop, BATCH * stride):
        bits = np.arange(start, min(start + BATCH * stride, stop), stride)
        yield (bits.astype(np.uint32).view(np.float32),)


def compiled(name: str, width: str):
    """The function as a vector loop on the "llvm" backend."""
    inputs = "XY" if name in BINARY else "X"
    program = lf.parse(
        f"def apply({', '.join(f'{x}: {width}[N]' for x in inputs)}, Z: Out[{width}[N]]):\n"
        "    for i in vector(N):\n"
        f"        Z[i] = {name}({', '.join(f'{x}[i]' for x in inputs)})\n"
    )
    kernel = lf.build(program.unwrap(), "llvm").unwrap()

    def apply(*operands: np.ndarray) -> np.ndarray:
        result = np.empty_like(operands[0])
        kernel(*operands, result)
        return result

    return apply


def worst(name: str, width: str, batches: Iterable[Operands]) -> str:
    """The largest error and the operands that give it, as two cells of the table."""
    function, largest, place = compiled(name, width), -1.0, ""
    for operands in batches:
        errors = ulp_errors(function(*operands), reference(name, operands))
        at = errors.argmax()
        if errors[at] > largest:
            largest, place = float(errors[at]), ", ".join(str(x[at]) for x in operands)
    return f"{largest:.2f} | {place}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", default=sorted(EXPANDED))
    parser.add_argument("--stride", type=int, default=61, help="1 tries every f32")
    parser.add_argument("--between", type=float, nargs=2, help="two f32 of one sign")
    parser.add_argument("--batches", type=int, default=100, help="of 100,000 random samples")
    options = parser.parse_args()
    print("| Function | f32 | at | f64 | at |\n|---|---|---|---|---|")
    for name in options.functions:
        count = 100 if name in NOT_IN_NUMPY else 10_000
        singles = (samples(name, np.float32, count, seed) for seed in range(options.batches))
        doubles = (samples(name, np.float64, count, seed) for seed in range(options.batches))
        if name not in BINARY:
            singles = every_f32(options.stride, options.between)
        f32 = worst(name, "f32", singles)
        print(f"| `{name}` | {f32} | {worst(name, 'f64', doubles)} |", flush=True)


if __name__ == "__main__":
    main()
