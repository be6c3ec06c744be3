import pytest

import loopfold as lf
from tests.translators.rewrites.checks import headers, nest, refusal_of, rewritten

PROGRAM = "for i in range(N): A[i] += X[i]"


def test_later_steps_know_the_condition_in_the_first_copy():
    steps = lf.specialize("N % 4 == 0"), lf.split("i#0", 4), lf.vectorize("i_i")
    assert headers(rewritten(nest(PROGRAM), *steps)) == [
        "if N % 4 == 0",
        "for i_o in range((N + 3) // 4)",
        "for i_i in vector(4)",
        "else",
        "for i in range(N)",
    ]


def test_a_condition_may_speak_of_integers_and_join_tests():
    text = "def f(A: InOut[i64[N]], *, k: int):\n for i in range(N): A[i] += k"
    after = rewritten(text, lf.specialize(" 0 < k <= N or not N % 2 "))
    assert after.body[0].then == after.body[0].otherwise == lf.parse(text).unwrap().body


@pytest.mark.parametrize("condition", ["", "N >", "N > 1\nA[0] = 1", "i > 0", "X[0] > 0", "f(N)"])
def test_anything_but_a_condition_on_the_sizes_is_refused(condition):
    assert repr(condition) in refusal_of(nest(PROGRAM), lf.specialize(condition)).reason
