from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loopfold as lf
from loopfold.translators.analyses.accesses import accesses
from loopfold.translators.analyses.dependences import carried_conflict, is_earlier, may_conflict
from loopfold.translators.analyses.sites import find_loop, top_level

factor = st.integers(-2, 2)
indices = st.builds(
    "({} * i + {} * j + {}){} + 40".format,
    *(factor, factor, factor),
    st.sampled_from(["", " // 2", " % 3"]),
)


@settings(max_examples=150)
@given(
    indices, indices, st.sampled_from(["4", "i", "5 - i"]), st.sampled_from(["i >= 0", "i != j"])
)
def test_isl_finds_a_conflict_exactly_where_enumeration_does(written, read, stop, guard):
    program = lf.parse(f"""
def f(A: InOut[f32[80]]):
    for i in range(4):
        for j in range({stop}):
            if {guard}:
                A[{written}] = -A[{read}]
""").unwrap()
    points = [{"i": i, "j": j} for i in range(4) for j in range(eval(stop, {"i": i}))]
    touches = [
        (at["i"], at["j"], eval(index, {}, at), index is written and not place)
        for at in points
        if eval(guard, {}, at)
        for place, index in enumerate([written, read])
    ]
    clashes = {
        (a, b)
        for a, b in product(touches, repeat=2)
        if a[0] < b[0] and a[2] == b[2] and (a[3] or b[3])
    }

    witness = carried_conflict(find_loop(program, "i"))

    assert (witness is None) == (not clashes)
    if witness:
        shown = tuple(
            (*dict(touch.iteration).values(), *witness.element, touch.writes)
            for touch in (witness.first, witness.second)
        )
        assert shown in clashes


def rows_in_turn(*rows):
    stores = "".join(f"\n        C[{row}] = 1.0" for row in rows)
    program = lf.parse(f"def f(C: InOut[f32[M]], A: f32[N]):\n    for i in range(N):{stores}")
    (site,) = top_level(program.unwrap())
    return accesses(site), site


@pytest.mark.parametrize(
    ("rows", "conflicts"),
    [
        (["4 * i", "4 * i + 1", "4 * i + 3"], False),
        (["4 * i", "4 * i + 4"], True),
        (["4 * i", "6 * i + 2"], True),
        (["4 * i", "6 * i + 1"], False),
        (["2 * i + 1", "2 * (i // 1) + 3"], True),
    ],
)
def test_offsets_within_a_step(rows, conflicts):
    uses, site = rows_in_turn(*rows)
    assert may_conflict(uses, uses, site.frames, is_earlier(site.loop.var)) == conflicts


def test_an_impatient_question_gets_the_safe_answer():
    uses, site = rows_in_turn(*(f"50 * i + {n}" for n in range(50)))
    earlier = is_earlier(site.loop.var)
    assert not may_conflict(uses, uses, site.frames, earlier, patience=50)
    assert may_conflict(uses, uses, site.frames, earlier, patience=49)
