import loopfold as lf
from loopfold.adt import Body, Map, Store, Tensor, Var
from loopfold.translators.analyses.variables import respell

i, n = Var("i"), Var("n")
C = Tensor("C", "i64", (9,))
NEST = lf.parse("""
def f(C: Out[i64[n]]):
    for i in range(n):
        T = empty(i64[i + n])
        for i_1 in range(i + n):
            T[i_1] = n
        C[i] = T[i]
""").unwrap()


def test_substitution_neither_captures_nor_touches_a_bound_variable():
    loop = Map(i, 0, n, "serial", [Store(C, (i,), i + n)])
    assert lf.substitute(loop, {"i": 3}) is loop
    assert lf.substitute(loop, {i + n: 3}) is loop
    assert str(lf.substitute(loop, {"n": i})) == "for i_1 in range(i):\n    C[i_1] = i_1 + i"


def test_only_the_loops_that_would_capture_are_renamed():
    loops = Body(Map(i, 0, n, "serial", [Store(C, (i,), value)]) for value in (i, n))
    assert [loop.var.name for loop in lf.substitute(loops, {"n": i}).statements] == ["i", "i_1"]


def test_a_renamed_loop_avoids_inner_names_and_reaches_the_shapes_of_temporaries():
    assert str(lf.substitute(NEST.body[0], {"n": i})).splitlines() == [
        "for i_2 in range(i):",
        "    T = empty(i64[i_2 + i])",
        "    for i_1 in range(i_2 + i):",
        "        T[i_1] = i",
        "    C[i_2] = T[i_2]",
    ]


def test_respelling_renames_and_resizes_a_temporary_at_once():
    body = NEST.body[0].body
    old = body[0].tensor
    new = respell(body, {i: 1 - n, old: Tensor("U", old.dtype, old.shape)})
    assert str(new[0]) == "U = empty(i64[1])"
    assert new[2].value.tensor is new[1].body[0].tensor is new[0].tensor
