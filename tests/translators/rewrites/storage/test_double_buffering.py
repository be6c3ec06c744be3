from random import Random

import pytest

import loopfold as lf
from tests.translators.rewrites.checks import counts, refusal_of, rewritten
from tests.translators.rewrites.sequences import stepping_program

SMOOTHING = """
def f(X: i64[M], U: InOut[i64[N]]):
    assert N >= 2
    count = empty(i64)
    count[()] = 0
    {}:
        new = empty(i64[N - 2])
        for i in range(N - 2):
            new[i] = U[i] + U[i + 2]
        for i in range(N - 2):
            U[i + 1] -= new[i]
        count[()] += 1
"""


@pytest.mark.parametrize("steps", ["for t in range(2, M)", "while count[()] < M"])
def test_a_stencil_in_place_becomes_one_pass(steps):
    text = SMOOTHING.format(steps)
    assert "written again" in refusal_of(text, lf.compute_inline("new")).reason
    after = rewritten(text, lf.double_buffer("U"), lf.compute_inline("new"), lf.vectorize("i"))
    assert counts(after)["temporaries"] == 2 + steps.startswith("while")


@pytest.mark.parametrize("seed", range(8))
def test_the_rest_of_the_tensor_goes_along(seed):
    program = stepping_program(Random(seed))
    earlier = str(program).partition("for j in")[0].count("\n        U[")
    rewritten(program, lf.double_buffer(f"U#{earlier}"))


def steps(*lines, mode="InOut", header="for t in range(5)"):
    body = "".join(f"\n        {line}" for line in lines)
    return f"def f(X: i64[8], U: {mode}[i64[8]]):\n    {header}:{body}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (steps("U[t] = 0"), "in no nest"),
        (steps("for i in range(4): U[2 * i] = 0"), "each element of a box once"),
        (steps("for i in range(X[0]): U[i] = 0"), "each element of a box once"),
        (steps("if X[0] > 0: U[t] = 0"), "each element of a box once"),
        (steps("for i in range(t, 3): U[i] = 0"), "does not provably lie in"),
        (steps("for i in range(7): U[i + 1] = U[i]"), "other elements"),
        (steps("for i in range(8): U[i] = 0", 'call("sort", [X], [U])'), "a Call uses"),
        (steps("for i in range(8): U[i] = 0", mode="Out"), "may not be whole"),
        (steps("for i in range(8): U[i] -= 1", header="while U[0] > 0"), "is read from U"),
        (steps("for i in range(8): U[i] = 0", header="for t in range(X[0])"), "is read from X"),
        (steps("V = empty(i64[8])", "for i in range(8): V[i] = 0"), "made anew"),
    ],
)
def test_refusals(text, cause):
    assert cause in refusal_of(text, lf.double_buffer("V" if "V =" in text else "U")).reason


@pytest.mark.parametrize(("later", "temporaries"), [("pass", 1), ("U[1] += new[0]", 2)])
def test_a_temporary_that_is_only_copied_back_becomes_the_other_buffer(later, temporaries):
    text = steps(
        "new = empty(i64[8])",
        "for i in range(8): new[i] = U[7 - i] + X[i]",
        "new[t] = U[0]",
        "for i in range(8): U[i] = new[i]",
        "U[0] += 1",
        later,
    )
    assert counts(rewritten(text, lf.double_buffer("U#0")))["temporaries"] == temporaries
