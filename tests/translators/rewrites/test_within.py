"""What a rule knows where it stands, and strategies confined to one loop."""

from random import Random

import pytest

import loopfold as lf
from loopfold.adt import Const, If, Map, Store, postorder
from loopfold.testing import assert_equivalent, random_program
from tests.translators.rewrites.checks import nest, rewritten
from tests.translators.rewrites.sequences import random_step


@lf.rule
def drop_sure_guard(node: If, context):
    return node.then if context.proves(node.cond) else None


def test_a_rule_knows_the_loops_and_guards_around_it():
    text = "for i in range({}):\n if i < 4: A[i] = 1\n"
    after = rewritten(nest(text.format(4) + text.format(8)), drop_sure_guard)
    assert after == nest("for i in range(4): A[i] = 1\n" + text.format(8))
    branches = "for i in range(8):\n if i < 4: A[i] = 1\n else:\n  {}A[i] = 2"
    assert rewritten(nest(branches.format("if i > 2: ")), drop_sure_guard) == nest(
        branches.format("")
    )


def test_a_guard_on_memory_proves_nothing():
    program = nest("if A[0] > 0:\n A[0] = 0\n if A[0] > 0: A[1] = 1")
    assert drop_sure_guard(program).unwrap() == program


def test_within_keeps_the_context_and_leaves_the_rest_alone():
    @lf.rule
    def write_depth(node: Store, context):
        return Store(node.tensor, node.indices, Const(len(context.loops), node.tensor.dtype))

    text = "for i in range(4):\n A[i] = 0\n for j in range(i): M[i, j] = {}\nA[0] = 0"
    for strategy in (lf.within("j", write_depth), lf.within("i", lf.within("j", write_depth))):
        after = strategy(nest(text.format(0))).unwrap()
        assert after == nest(text.format(2))
        replay = lf.load_schedule(lf.dump_schedule(after.history), rules=[write_depth]).unwrap()
        assert replay(nest(text.format(0))).unwrap() == after
    assert "there is no loop 'k'" in lf.within("k", write_depth)(after).failure().reason


@pytest.mark.parametrize("seed", range(8))
def test_built_in_rewrites_within_a_loop_keep_the_meaning_and_replay(seed):
    random = Random(seed)
    after = before = random_program(random, max_stages=2)
    for _ in range(10):
        names = [node.var.name for node in postorder(after) if isinstance(node, Map)]
        step = random_step(after, random) or lf.simplify()
        after = lf.attempt(lf.within(f"{random.choice(names or 'i')}#0", step))(after).unwrap()
    assert_equivalent(before, after)
    assert lf.load_schedule(lf.dump_schedule(after.history)).unwrap()(before).unwrap() == after


def test_the_size_of_an_outer_temporary_may_be_negative():
    program = nest("""
        T = empty(i64[N - 12])
        for i in range(N + 1):
            for j in range(N - 12): T[j] = j
            A[i] = 7 if N >= 12 else 1
    """)
    rewritten(program, lf.within("i", lf.simplify()))


def test_a_guard_on_integers_that_may_outgrow_their_type_is_no_assumption():
    text = "for i in range(N):\n if i * i * i > 5:\n  for j in range(N): A[j] = {}\n"
    after = rewritten(nest(text.format("A[j] * 1 + 2")), lf.within("j", lf.simplify()))
    assert after == nest(text.format("A[j] + 2"))
