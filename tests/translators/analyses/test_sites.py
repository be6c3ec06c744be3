import pytest

import loopfold as lf
from loopfold.adt import Const, Map, OpCall, Refused, Store, Tensor, Var
from loopfold.translators.analyses.sites import (
    find_loop,
    find_store,
    name_of,
    splice,
    top_level,
    walk,
)
from loopfold.translators.analyses.substitution import substitute

PROGRAM = lf.parse("""
def f(B: Out[i64[4]], C: Out[i64[4]]):
    for i in range(4):
        if i < 2:
            B[i] = 0
        else:
            B[i] = 1
    for i in range(4):
        C[i] = 2
""").unwrap()


def test_every_name_finds_its_own_statement():
    for site in walk(*top_level(PROGRAM)):
        if find := {Map: find_loop, Store: find_store}.get(type(site.statement)):
            assert find(PROGRAM, name_of(PROGRAM, site)) == site


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("B", "'B' names more than one store; choose from B#0, B#1"),
        ("B#2", "there is no store 'B#2'; choose from B#0, B#1"),
        ("B#-1", "there is no store 'B#-1'; choose from B#0, B#1"),
        ("D", "there is no store 'D'; choose from B#0, B#1, C"),
    ],
)
def test_a_name_that_finds_no_single_statement_lists_the_candidates(name, message):
    with pytest.raises(Refused) as refused:
        find_store(PROGRAM, name)
    assert str(refused.value) == message


def test_splice_reaches_an_else_branch_and_shares_the_rest():
    changed = splice(PROGRAM, find_store(PROGRAM, "B#1").path, [])
    assert "else" not in str(changed) and "B[i] = 0" in str(changed)
    assert changed.body[1] is PROGRAM.body[1]


def test_substitution_neither_captures_nor_touches_a_bound_variable():
    i, n = Var("i"), Var("n")
    loop = Map(i, 0, n, "serial", [Store(Tensor("C", "i64", (9,)), (i,), OpCall("add", (i, n)))])
    assert substitute(loop, {"i": Const(3)}) is loop
    assert str(substitute(loop, {"n": i})) == "for i_1 in range(i):\n    C[i_1] = i_1 + i"
