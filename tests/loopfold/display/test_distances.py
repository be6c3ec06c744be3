import re
from base64 import b64decode

import pytest

import loopfold as lf
from loopfold.display import distances
from loopfold.display.drawing import RED
from tests.translators.rewrites.checks import nest

IN_PLACE = nest("""
    for t in range(3):
        for i in range(1, 6):
            A[i] = A[i - 1] + A[i + 1]
    """)


def drawing(picture):
    return b64decode(re.search(r"base64,([^\"]*)", picture.html)[1]).decode()


def test_each_kind_of_dependence_is_listed_with_its_distance():
    assert distances(IN_PLACE).text.splitlines()[1:-1] == [
        "(0, 1): read-after-write on A, write-after-read on A",
        "(1, -1): read-after-write on A, write-after-read on A",
        "(1, 0): write-after-write on A",
    ]


@pytest.mark.parametrize("factor", [-1, 0, 1, 2])
def test_an_arrow_is_red_just_where_the_loops_cannot_change_places(factor):
    skewed = lf.skew("i", "t", factor)(IN_PLACE).unwrap()
    assert (RED in drawing(distances(skewed))) == (factor < 1)
    assert (lf.reorder("i", "t")(skewed).value_or(None) is None) == (factor < 1)


def test_outer_loops_and_private_temporaries_make_no_distances():
    program = nest("""
        for t in range(2):
            for i in range(3):
                for j in range(3):
                    s = empty(i64)
                    s[()] = X[0]
                    M[i, j] += s[()]
        """)
    assert "No iteration depends" in distances(program, loops=("i", "j")).text
    assert "(1, 0): read-after-write on M" in distances(program).text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for i in range(3): A[i] = 0", "no loop inside"),
        ("for i in range(40):\n for j in range(40): A[0] = 0", "too many"),
    ],
)
def test_what_cannot_be_drawn_is_refused(body, cause):
    with pytest.raises(lf.Refused, match=cause):
        distances(nest(body))
