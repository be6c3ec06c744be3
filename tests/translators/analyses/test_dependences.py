from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

import loopfold as lf
from loopfold.translators.analyses.dependences import carried_conflict
from loopfold.translators.analyses.sites import find_loop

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
