import pytest

import loopfold as lf
from tests.translators.rewrites.checks import nest, rewritten


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("t = empty(i64)\nt[()] = 0\nfor i in range(N): t[()] += X[i]\nA[0] = 1", "A[0] = 1"),
        (
            "t = empty(i64)\nt[()] = 1\nA[0] = t[()]\nif N > 1: t[()] = 2",
            "t = empty(i64)\nt[()] = 1\nA[0] = t[()]",
        ),
        ("t = empty(i64[N + 8])\ncall('sort', [A], [t])\nB[0] = 1", "B[0] = 1"),
        ("A[0] = 1\nB[0] = 2\nA[0] = 3", "B[0] = 2\nA[0] = 3"),
        ("t = empty(i64)\nif N > 1: t[()] = 1\nelse: A[0] = 1", "if not N > 1: A[0] = 1"),
    ],
)
def test_removes(before, after):
    assert rewritten(nest(before), lf.remove_dead()) == nest(after)


@pytest.mark.parametrize(
    "body",
    [
        "t = empty(i64)\nt[()] = 0\nfor i in range(N):\n A[i] = t[()]\n t[()] = X[i]",
        "t = empty(i64)\nt[()] = 0\nfor i in range(N):\n if t[()] > 0: A[i] = 1\n t[()] = X[i]",
        "t = empty(i64)\nt[()] = 3\nfor i in range(t[()]): A[i] = 1",
        "t = empty(i64)\nt[()] = 3\nA[t[()]] = 1",
        "A[0] = 1\nB[0] = A[0]\nA[0] = 3",
        "A[0] = 1\nA[0] += 3",
        "A[0] = 1\nif N > 1: A[0] = 3",
        "A[B[0] % 4] = 1\nB[0] += 1\nA[B[0] % 4] = 3",
    ],
)
def test_keeps(body):
    assert lf.remove_dead()(nest(body)).unwrap() == nest(body)
