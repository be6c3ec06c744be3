import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loopfold as lf
from loopfold.adt import Alloc, Load, Map, OpCall, Param, Program, Store, Tensor, Var
from loopfold.testing import assert_equivalent, programs
from tests.translators.rewrites.checks import counts, parsed, rewritten


def one_loop(*lines):
    body = "".join(f"        {line}\n" for line in lines)
    return (
        "def f(A: InOut[i64[9]], B: i64[9], U: InOut[i64[9]], V: InOut[i64[9]]):\n"
        "    t = empty(i64[9])\n"
        "    s = empty(i64)\n"
        "    s[()] = 0\n"
        f"    for i in range(8):\n{body}"
    )


def loop_body(program):
    return [str(statement) for statement in program.body[-1].body]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["t[i] = A[i] + 1", "U[i] = t[i] * t[i]"], ["U[i] = (A[i] + 1) * (A[i] + 1)"]),
        (["t[i] = A[i]", "r = empty(i64)", "r[()] = -t[i]", "U[i] = r[()]"], ["U[i] = -A[i]"]),
        (["t[i] = A[i]", "t[i] += B[i]", "U[i] = t[i]"], ["U[i] = A[i] + B[i]"]),
        (["t[i] = A[i]", "t[i] = B[i]", "U[i] = t[i]"], ["t[i] = A[i]", "U[i] = B[i]"]),
        (["t[0] = A[i]", "t[1] = B[i]", "U[i] = t[0] - t[1]"], ["U[i] = A[i] - B[i]"]),
        (["t[i] = A[i]", "A[i + 1] = 5", "U[i] = t[i]"], ["A[i + 1] = 5", "U[i] = A[i]"]),
        (["t[i] = A[i] % 9", "U[t[i]] = B[t[i]]"], ["U[A[i] % 9] = B[A[i] % 9]"]),
        (["t[i] = A[i] * 2", "A[i] = t[i] + 1"], ["A[i] = A[i] * 2 + 1"]),
    ],
)
def test_what_is_inlined(lines, expected):
    after = rewritten(one_loop(*lines), lf.inline_translate())
    assert loop_body(after) == loop_body(parsed(one_loop(*expected)))


@pytest.mark.parametrize(
    "lines",
    [
        ["U[i] = A[i] + 1", "V[i] = U[i]"],
        ["t[i] = A[i]", "U[i] = t[i]", "for j in range(2): V[i] += t[i]"],
        ["t[i] = A[i]", "U[i] = t[i]", "for j in range(t[i] % 3): V[i] += 1"],
        ["t[i] = A[i]", "U[i] = t[i]", "if t[i] > 0: V[i] = 1"],
        ["t[i] = A[i]", "U[i] = t[i] + (t[i - 1] if i > 0 else 0)"],
        ["t[i] = A[i]", "A[i] = B[i]", "U[i] = t[i]"],
        ["t[i] = A[i]", "A[7 - i] = B[i]", "U[i] = t[i]"],
        ["t[i] = A[i]", "t[3] = B[i]", "U[i] = t[i]"],
        ["t[A[i] % 9] = 1", "t[B[i] % 9] = 2", "U[i] = t[A[i] % 9]"],
        ["s[()] += A[i]", "U[i] = s[()]"],
    ],
)
def test_what_stays(lines):
    before = parsed(one_loop(*lines))
    assert lf.inline_translate()(before).unwrap() == before


def test_a_cast_goes_along_and_a_call_keeps_its_operand():
    after = rewritten(
        """
        def f(A: f64[8], C: Out[f64[8]], S: Out[i8[8]]):
            T = empty(i32[8])
            U = empty(i8[8])
            for i in range(8):
                T[i] = A[i] * 1.7
                U[i] = T[i]
                C[i] = T[i] / 2 + U[i]
            call("sort", [U], [S])
        """,
        lf.inline_translate(),
    )
    assert counts(after)["stores"] == 2 and counts(after)["temporaries"] == 1


@pytest.mark.parametrize(("length", "twice"), [(60, True), (10_000, False)])
def test_a_long_run_becomes_one_store(length, twice):
    i, (source, *middle, out) = Var("i"), (Tensor(f"t{n}", "i64", (4,)) for n in range(length + 1))
    stores = [
        Store(new, (i,), OpCall("add", (Load(old, (i,)), Load(old if twice else source, (i,)))))
        for old, new in zip([source, *middle], [*middle, out], strict=True)
    ]
    body = [*map(Alloc, middle), Map(i, 0, 4, "serial", stores)]
    after = lf.inline_translate()(Program("f", (Param(source), Param(out, "out")), body)).unwrap()
    assert len(after.body) == len(after.body[0].body) == 1
    found = lf.run(after, {"t0": np.arange(4)}).unwrap()[out.name]
    np.testing.assert_array_equal(found, np.arange(4) * (2**length if twice else length + 1))


ELEMENTS = st.sampled_from(["t[i]"] * 4 + ["s[()]", "A[i]", "A[i + 1]", "A[0]", "U[i]", "t[0]"])
LINES = st.builds("{} = {} * 3 - {}".format, ELEMENTS, ELEMENTS, ELEMENTS)
RUNS = st.lists(LINES, max_size=5).map(
    lambda lines: parsed(one_loop("t[i] = B[i]", "s[()] = A[i]", *lines, "V[i] = t[i] + s[()]"))
)


@settings(max_examples=40)
@given(RUNS | programs(max_stages=3))
def test_results_are_kept_and_a_second_pass_changes_nothing(before):
    text = str(before)
    after = lf.inline_translate()(before).unwrap()
    assert_equivalent(before, after, examples=2, max_size=4)
    assert lf.inline_translate()(after).unwrap() == after
    assert str(before) == text
