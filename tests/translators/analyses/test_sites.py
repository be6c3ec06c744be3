import pytest

import loopfold as lf
from loopfold.adt import Map, Refused, Store
from loopfold.translators.analyses.sites import (
    find_loop,
    find_store,
    name_of,
    splice,
    top_level,
    walk,
)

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
