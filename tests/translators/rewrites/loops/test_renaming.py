import pytest

import loopfold as lf
from tests.translators.rewrites.checks import nest, refusal_of, rewritten

TEXT = """
u = empty(i64[N])
call("sort", [X], [u])
for i in range(N):
    t = empty(i64[i + 1])
    for j in range(i + 1):
        t[j] = u[j]
    A[i] = t[i]
for k in range(N):
    s = empty(i64)
    s[()] = A[k]
    B[k] = s[()]
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("i", "row", "t = empty(i64[row + 1])"),
        ("u", "sorted_X", "[X], [sorted_X])"),
        ("k", "i", "B[i] = s[()]"),
        ("s", "t", "B[k] = t[()]"),
        ("j", "j", "t[j] = u[j]"),
    ],
)
def test_a_name_may_be_any_that_is_not_in_sight(old, new, expected):
    assert expected in str(rewritten(nest(TEXT), lf.rename(old, new)))


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        *((names, "in use") for names in ["j i", "i j", "j t", "t j", "u s", "k u", "i N", "t A"]),
        *((names, "cannot be used") for names in ["i for", "i 2x", "t range", "i j#1"]),
        ("A Z", "signature"),
        ("N K", "signature"),
        ("q r", "no loop is called 'q'"),
    ],
)
def test_rename_refuses(names, cause):
    assert cause in refusal_of(nest(TEXT), lf.rename(*names.split())).reason
