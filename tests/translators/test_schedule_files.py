import json
import pickle
from pathlib import Path
from random import Random

import pytest

import loopfold as lf
from loopfold.adt import Const
from loopfold.testing import random_program
from tests.translators.rewrites.checks import nest, rewritten
from tests.translators.rewrites.placement.test_sliding import BLUR
from tests.translators.rewrites.sequences import random_step
from tests.translators.strategies.test_rules import double_by_adding, halve_factor

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSION_1 = (FIXTURES / "schedule_v1.json").read_text()


def test_a_version_1_file_replays_and_dumps_as_it_was_written():
    replay = lf.load_schedule(VERSION_1, rules=[double_by_adding, halve_factor]).unwrap()
    after = rewritten(nest("for i in range(N): A[i] = X[i] * 4"), replay)
    assert "for i_i in vector(4)" in str(after)
    assert [step.tactic for step in after.history] == ["blocks", None, None, None, None]
    assert lf.dump_schedule(after.history) == VERSION_1
    assert pickle.loads(pickle.dumps(replay)) == replay


@lf.rule
def renumber(node: Const, old, new):
    """The stored fingerprints are of this very text."""
    return Const(new, node.dtype) if node.value in old else None


def test_a_file_with_parameters_places_and_fingerprints_replays_and_dumps_as_it_was_written():
    text = (FIXTURES / "schedule_v1_rules.json").read_text()
    replay = lf.load_schedule(text, rules=[renumber]).unwrap()
    after = replay(nest("for i in range(N): A[i] = X[i] * 2 * 1\nB[0] = 2")).unwrap()
    assert after == nest("for i in range(N): A[i] = X[i] * 6\nB[0] = 5")
    assert lf.dump_schedule(after.history) == text


@pytest.mark.parametrize("seed", range(6))
def test_any_history_replays_to_the_same_program(seed):
    random = Random(seed)
    after = before = random_program(random, max_stages=2)
    for _ in range(12):
        after = lf.attempt(random_step(after, random) or lf.seq())(after).unwrap()
    replayed = lf.load_schedule(lf.dump_schedule(after.history)).unwrap()(before).unwrap()
    assert after.history
    assert (replayed, replayed.history) == (after, after.history)


def test_splits_of_symbolic_loops_and_the_names_that_they_make_replay():
    program = nest("for i in range(N):\n for j in range(8): M[i, j] = X[i]")
    steps = lf.fuse("i", "j"), lf.split("i_j", 4), lf.fuse("i_j_o", "i_j_i")
    after = rewritten(program, *steps, lf.split("i_j_o_i_j_i", 16))
    assert lf.load_schedule(lf.dump_schedule(after.history)).unwrap()(program).unwrap() == after


@pytest.mark.parametrize("encode", [str, str.encode, "\ufeff{}".format])
def test_an_empty_history_is_a_schedule_in_any_encoding(encode):
    assert lf.load_schedule(encode(lf.dump_schedule(()))).unwrap() == lf.seq()


def of_one(step):
    return json.dumps({"version": 1, "steps": [step]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 2, "steps": []}', "version 2"),
        ('{"version": true, "steps": []}', "version True"),
        ('{"version": 1,\n "steps": [}', "line 2, column 12: the schedule is not JSON"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
        (b"\xff\xff\xff", "not JSON"),
        ("[]", '"version"'),
        ('{"version": 1}', '"steps"'),
        (Path("schedule.json"), "JSON text, not"),
        (of_one({"name": "spilt"}), "no rewrite named 'spilt'; did you mean 'split'?"),
        (of_one({"name": "split", "args": ["i"]}), "split has bad arguments: missing"),
        (of_one({"name": "split", "args": ["i", [4]]}), "factor must be int"),
        (of_one({"name": "simplify", "arg": []}), "the field 'arg'"),
        (of_one("simplify"), "step 1 of the schedule: a step is an object"),
        (of_one({"name": "top_down", "args": [[7]], "proved": False}), "not a strategy"),
        (of_one({"name": "InlineTranslator", "proved": False}), "no file holds its view"),
        (VERSION_1, "no rule named 'double_by_adding'; pass it in rules="),
    ],
)
def test_refuses_by_name(text, cause):
    assert cause in str(lf.load_schedule(text).failure())


def test_dump_wants_a_history():
    with pytest.raises(TypeError, match=r"program\.history"):
        lf.dump_schedule(nest("A[0] = 0"))


def test_a_stencil_schedule_replays():
    steps = lf.seq(
        lf.specialize("M % 4 == 0"),
        lf.rename("i#0", "row"),
        lf.slide("T#0", "row"),
        lf.skew("j#0", "row", 2),
        lf.shift("i", -1),
    )
    blur = lf.parse(BLUR).unwrap()
    after = steps(blur).unwrap()
    assert lf.load_schedule(lf.dump_schedule(after.history)).unwrap()(blur).unwrap() == after
