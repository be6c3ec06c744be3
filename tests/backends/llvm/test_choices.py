"""A choice that looks like a minimum or a maximum still tells the two zeros apart."""

from itertools import product

import numpy as np
import pytest

import loopfold as lf

VALUES = [-0.0, 0.0, -1.0, 1.0, np.nan]
COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
CASTS = {
    ("f32", "f32", "f32"): np.float32,
    ("f32", "f64", "f64"): np.float64,
    ("f64", "f32", "f32"): np.float32,
    ("f32", "i32", "to_bits"): lambda x: x.view(np.int32),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["range", "vector"])
@pytest.mark.parametrize(("source", "result", "cast"), CASTS)
def test_a_choice_between_casts_of_what_it_compares(source, result, cast, kind):
    a, b = np.array([*product(VALUES, VALUES)], f"float{source[1:]}").T.copy()
    terms = {"a[i]": a, "b[i]": b}
    terms |= {f"{source}({zero})": np.full_like(a, zero) for zero in (0.0, -0.0)}
    converted, lines, expected = CASTS[source, result, cast], [], []
    for sign, bound, other in product(COMPARISONS, [*terms][1:], [*terms][1:]):
        for pair, arms in product(*[(("a[i]", x), (x, "a[i]")) for x in (bound, other)]):
            choice = f"where({sign.join(pair)}, {cast}({arms[0]}), {cast}({arms[1]}))"
            # A loop each, so that no two choices share a comparison.
            lines.append(f"    for i in {kind}(25):\n        y[{len(lines)}, i] = {choice}\n")
            holds = COMPARISONS[sign](*map(terms.get, pair))
            expected.append(np.where(holds, *(converted(terms[arm]) for arm in arms)))
    y = np.zeros_like(expected)
    head = f"def f(a: {source}[25], b: {source}[25], y: Out[{result}[{len(y)}, 25]]):\n"
    lf.build(lf.parse(head + "".join(lines)).unwrap(), backend="llvm").unwrap()(a, b, y)
    rows = zip(lines, y, expected, strict=True)
    assert [line for line, ours, right in rows if ours.tobytes() != right.tobytes()] == []
