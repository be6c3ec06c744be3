import numpy as np
import pytest

import loopfold as lf
from tests.translators.rewrites.checks import parsed, refusal_of, rewritten


def scan(function, a, c, keywords=""):
    return f'def f(A: {a}, C: Out[{c}]):\n    call("{function}", [A], [C]{keywords})'


@pytest.mark.parametrize(
    "text",
    [
        scan("cumsum", "f32[N, 3, M]", "f32[N, 3, M]", ", axis=-2"),
        scan("cumsum", "i8[N, M]", "i64[N * M]"),
        scan("cumsum", "f64", "f64[1]"),
        scan("cumprod", "i32[N, M]", "i8[N, M]", ', axis=1, dtype="int8"'),
        scan("minimum.accumulate", "u8[N, M]", "u8[N, M]"),
        scan("logical_xor.accumulate", "f32[N]", "bool[N]"),
    ],
)
def test_the_loops_compute_what_the_call_did(text):
    assert "call(" not in str(rewritten(text, lf.expand_call("C")))


def test_a_float_scan_keeps_its_order_and_the_sign_of_a_zero():
    loops = lf.expand_call("C")(parsed(scan("cumsum", "f32[N]", "f32[N]"))).unwrap()
    a = np.array([-0.0, -0.0, 1e8, 1, -1e8, 1], np.float32)
    assert lf.run(loops, {"A": a}, "llvm").unwrap()["C"].tobytes() == a.cumsum().tobytes()
    assert lf.vectorize("C_0")(loops).value_or(None) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (scan("subtract.accumulate", "f32[N]", "f32[N]"), "a call of subtract.accumulate"),
        (scan("cumsum", "i8[N]", "i8[N]"), "the scan is int64"),
        (scan("cumsum", "f32[N]", "f32[N]", ", axis=1"), "NumPy refuses"),
        (scan("bitwise_or.accumulate", "f32[N]", "f32[N]"), "NumPy refuses"),
        (scan("cumsum", "f32[N, 2]", "f32[N, 2]"), "does not provably have the shape"),
        (scan("cumsum", "f32[N]", "f32[N]", ', arguments=("$0",)'), "no keywords but"),
    ],
)
def test_what_is_no_plain_scan_is_refused(text, cause):
    assert cause in refusal_of(text, lf.expand_call("C")).reason
