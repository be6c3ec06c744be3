import pytest

import loopfold as lf
from tests.translators.rewrites.checks import counts, headers, refusal_of, rewritten
from tests.translators.rewrites.placement.test_inlining import EACH_I, EACH_J, program


def test_loops_that_start_elsewhere_run_in_step():
    text = program("for i in range(2, 8): A[i] = i", "for j in range(6): C[j] = j")
    after = rewritten(text, lf.simple_compute_at("A", "j"))
    assert [str(store) for store in after.body[-1].body] == ["A[j + 2] = j + 2", "C[j] = j"]


def test_a_later_block_moves_up_with_its_guards_and_inner_loops():
    text = program(
        *(EACH_I, "    if i < 5: A[i] = 1", "    else: A[i] = 2"),
        *(
            EACH_J,
            "    if j > 1:",
            "        if C[j] > 0:",
            "            for i in range(j): D[j, i] = i",
        ),
        "    else: D[j, 0] = 7",
    )
    assert counts(rewritten(text, lf.simple_compute_at("D", "i#0")))["nests"] == 1


def test_an_else_branch_is_not_taken_for_the_other():
    text = program(
        *(EACH_I, "    if i < 5: C[i] = 1", "    else: A[i] = 2"),
        *(EACH_J, "    if j < 5: D[j, 0] = 3"),
    )
    assert headers(rewritten(text, lf.simple_compute_at("A", "j")))[-2:] == [
        "if not j < 5",
        "if j < 5",
    ]


def test_one_of_two_stores_moves_by_its_number():
    text = program(f"{EACH_I} C[i] = 1", f"{EACH_J} A[j] = j", "for k in range(8): C[k] += 2")
    assert counts(rewritten(text, lf.simple_compute_at("C#1", "j")))["nests"] == 2


@pytest.mark.parametrize(
    "lines",
    [
        [f"{EACH_I} A[i] = i", f"{EACH_J} C[j] = A[7 - j]"],
        [f"{EACH_J} C[j] = j", f"{EACH_I} A[i] = C[i]"],
        [f"{EACH_I} A[i] = C[i]", "C[4] = 0", f"{EACH_J} D[j, 0] = j"],
        [f"{EACH_I} A[i] = i", EACH_J, "    for k in range(A[7] % 8): C[j] += k"],
    ],
)
def test_a_broken_dependence_has_a_witness(lines):
    step = lf.simple_compute_at("A", "j")
    assert "change the order" in str(step(lf.parse(program(*lines)).unwrap()).failure())


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["for i in range(7): A[i] = i", f"{EACH_J} C[j] = j"], "loops i and j may differ"),
        (["A[0] = 1", f"{EACH_J} C[j] = j"], "lies in more loops than A"),
        ([f"{EACH_I} A[i] = i", "if C[0] > 0:", f"    {EACH_J} C[j] = j"], "could leave out"),
        ([f"{EACH_J} A[j] = j"], "is written inside loop j"),
    ],
)
def test_other_refusals(lines, reason):
    assert reason in refusal_of(program(*lines), lf.simple_compute_at("A", "j")).reason


def test_a_store_does_not_leave_its_tensor_behind():
    text = program(
        EACH_I, "    s = empty(i64)", "    s[()] = i", "    A[i] = s[()]", f"{EACH_J} C[j] = j"
    )
    assert "s is made anew" in refusal_of(text, lf.simple_compute_at("s", "j")).reason
