"""Derive the constants and minimax polynomials of the elementary functions.

python scripts/derive_coefficients.py    # rewrites translators/lowering/elementary/coefficients.py
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import mpmath as mp
from mpmath import mpf

TARGET = Path(__file__).parent.parent / "translators/lowering/elementary/coefficients.py"
PRECISION = {"f32": 24, "f64": 53}
WORKING_BITS = 400
SAMPLES = 240


@dataclass(frozen=True)
class Fit:
    """The polynomial P of least error in `exact(x) = head(x) + factor(x) * P(variable(x))`."""

    name: str
    formula: str
    terms: tuple[int, int]
    """How many coefficients it has in f32 and in f64."""
    interval: tuple[float, float]
    exact: Callable[[mpf], mpf]
    head: Callable[[mpf], mpf]
    factor: Callable[[mpf], mpf]
    variable: Callable[[mpf], mpf]


def series(name, formula, terms, interval, exact, head, power, step) -> Fit:
    """A fit that goes on from `head` with x**power, x**(power + step) and so on."""
    return Fit(name, formula, terms, interval, exact, head, lambda x: x**power, lambda x: x**step)


def odd(name, function, terms, stop, exact) -> Fit:
    """A fit to an odd function that starts out as x."""
    formula = f"{function}(x) = x + x^3 P(x^2)"
    return series(name, formula, terms, (0, stop), exact, lambda x: x, 3, 2)


def log_ratio(s: mpf) -> mpf:
    return mp.log((1 + s) / (1 - s))


def gaussian_tail(x: mpf) -> mpf:
    return mp.exp(-x * x) / (1 + 2 * x)


# Each interval is a little wider than the reduced argument's, whose ends are rounded.
FITS = (
    series("EXP", "exp(x) = 1 + x P(x)", (5, 11), (-0.3467, 0.3467), mp.exp, lambda x: 1, 1, 1),
    series("EXP2", "2^x = 1 + x P(x)", (5, 11), (-0.5, 0.5), lambda x: 2**x, lambda x: 1, 1, 1),
    series(
        "EXPM1", "expm1(x) = x + x^2 P(x)", (5, 11), (-0.3467, 0.3467), mp.expm1, lambda x: x, 2, 1
    ),
    series(
        "LOG", "log((1 + x) / (1 - x)) = 2 x + x^3 P(x^2)",
        (3, 7), (0, 0.1716), log_ratio, lambda x: 2 * x, 3, 2,
    ),
    series(
        "LONG_LOG", "log((1 + x) / (1 - x)) = 2 x + 2/3 x^3 + x^5 P(x^2)",
        (3, 7), (0, 0.1716), log_ratio, lambda x: 2 * x + 2 * x**3 / 3, 5, 2,
    ),
    odd("TANH", "tanh", (2, 6), 0.1733, mp.tanh),
    odd("SINH", "sinh", (3, 7), 1, mp.sinh),
    odd("SIN", "sin", (4, 8), 1.575, mp.sin),
    odd("TAN", "tan", (6, 14), 0.789, mp.tan),
    odd("ARCSIN", "arcsin", (5, 12), 0.5, mp.asin),
    odd("ARCTAN", "arctan", (5, 11), 0.5, mp.atan),
    series("ERF", "erf(x) = x + x P(x^2)", (6, 12), (0, 1), mp.erf, lambda x: x, 1, 2),
    Fit(
        "ERF_TAIL", "erf(x) = 1 - exp(-x^2) P((x - 1) / (x + 2))", (5, 12), (1, 6),
        mp.erf, lambda x: 1, lambda x: -mp.exp(-x * x), lambda x: (x - 1) / (x + 2),
    ),
    Fit(
        "ERFC", "erfc(x) = exp(-x^2) (1 + P((x - 3) / (x + 3))) / (1 + 2 x)", (11, 21), (0.5, 28),
        mp.erfc, gaussian_tail, gaussian_tail, lambda x: (x - 3) / (x + 3),
    ),
)  # fmt: skip

CONSTANTS = (
    ("LN2", lambda: mp.log(2), 2),
    ("LOG10_2", lambda: mp.log10(2), 2),
    ("PI", lambda: +mp.pi, 3),
    ("TWO_THIRDS", lambda: mpf(2) / 3, 2),
)


@dataclass(frozen=True)
class Sample:
    """At `point` the polynomial should be `value`, and a miss counts `weight` times."""

    point: mpf
    value: mpf
    weight: mpf

    def error(self, coefficients: Sequence[mpf]) -> mpf:
        total = mpf(0)
        for coefficient in reversed(coefficients):
            total = total * self.point + coefficient
        return self.weight * (total - self.value)

    def after(self, constant_term: mpf) -> "Sample":
        """What is left to ask of Q, where P(x) = constant_term + x Q(x)."""
        value = (self.value - constant_term) / self.point
        return Sample(self.point, value, self.weight * abs(self.point))


def sample(fit: Fit) -> Iterator[Sample]:
    """Chebyshev points, weighted so that the error is relative to the whole function."""
    low, high = map(mpf, fit.interval)
    for i in range(SAMPLES):
        x = (low + high) / 2 - (high - low) / 2 * mp.cospi(mpf(2 * i + 1) / (2 * SAMPLES))
        exact, factor = fit.exact(x), fit.factor(x)
        yield Sample(fit.variable(x), (exact - fit.head(x)) / factor, abs(factor / exact))


def remez(samples: Sequence[Sample], terms: int) -> list[mpf]:
    """Level the error on terms + 1 samples, move those to the error's peaks, and repeat."""
    chosen = [(i + 1) * len(samples) // (terms + 2) for i in range(terms + 1)]
    while True:
        rows = [
            [*(samples[i].point ** power for power in range(terms)), (-1) ** n / samples[i].weight]
            for n, i in enumerate(chosen)
        ]
        *coefficients, level = mp.lu_solve(rows, [samples[i].value for i in chosen])
        errors = [s.error(coefficients) for s in samples]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.01 * abs(level):
            return coefficients
        high_enough = [i for i, size in enumerate(sizes) if size > abs(level) * (1 - 1e-15)]
        runs = groupby(high_enough, key=lambda i: errors[i] > 0)
        chosen = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(chosen) > terms + 1:
            chosen.pop(0 if sizes[chosen[0]] < sizes[chosen[-1]] else -1)


def rounded_minimax(samples: Sequence[Sample], terms: int, bits: int) -> Iterator[mpf]:
    """Round one coefficient at a time, so that the later ones make up for it."""
    for remaining in range(terms, 0, -1):
        coefficient = mp.fadd(remez(samples, remaining)[0], 0, prec=bits)
        samples = [s.after(coefficient) for s in samples]
        yield coefficient


def pieces(value: mpf, count: int, bits: int) -> Iterator[mpf]:
    """Floats that add up to `value`. All are positive, so taking 0 times each keeps a -0."""
    for _ in range(count):
        piece = mp.fadd(value, 0, prec=bits, rounding="d")
        value -= piece
        yield piece


def row(width: str, values: Sequence[mpf], remark: str = "") -> list[str]:
    numbers = [f"        {float(value)!r}," for value in values]
    return [f'    "{width}": ({remark}', *numbers, "    ),"]


@mp.workprec(WORKING_BITS)
def module_text() -> str:
    """The source of the coefficients module."""
    lines = [
        '"""Constants in pieces, and polynomials from the constant term up.',
        "",
        "Written by scripts/derive_coefficients.py: change that and run it.",
        '"""',
    ]
    for name, constant, count in CONSTANTS:
        lines += ["", f"{name} = {{"]
        for width, bits in PRECISION.items():
            lines += row(width, list(pieces(constant(), count, bits)))
        lines.append("}")
    for fit in FITS:
        samples = list(sample(fit))
        lines += ["", f"# {fit.formula} on {list(fit.interval)}", f"{fit.name} = {{"]
        for (width, bits), terms in zip(PRECISION.items(), fit.terms, strict=True):
            coefficients = list(rounded_minimax(samples, terms, bits))
            worst = float(max(abs(s.error(coefficients)) for s in samples))
            lines += row(width, coefficients, f"  # relative error {worst:.1e}")
        lines.append("}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TARGET.write_text(module_text())
