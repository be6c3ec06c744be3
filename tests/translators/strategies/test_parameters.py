"""Rules with parameters, and rules that share a name."""

import json
import os
import pickle
import runpy
import subprocess
import sys

import pytest

import loopfold as lf
from loopfold.adt import Const, Step, Store, Var
from tests.translators.rewrites.checks import nest

PROGRAM = nest("for i in range(N): A[i] = X[i] * 2 - X[i] * 3")


@lf.rule
def change(node: Const, old, new=7):
    return Const(new, node.dtype) if node.value in old else None


def changing(old):
    @lf.rule
    def to_nine(node: Const):
        return Const(9, node.dtype) if node.value == old and "a" in {"a", "b", "c"} else None

    return to_nine


def replayed(program, rules):
    return lf.load_schedule(lf.dump_schedule(program.history), rules=rules).bind(
        lambda schedule: schedule(PROGRAM)
    )


def test_the_history_keeps_arguments_and_replays_them():
    strategy = lf.seq(change([2]), lf.once(lf.choice(change((5,)), change(new=4, old=[3]))))
    after = strategy(PROGRAM).unwrap()
    assert after == nest("for i in range(N): A[i] = X[i] * 7 - X[i] * 4")
    assert after.history[0] == Step("change", ((2,), 7), proved=False)
    again = replayed(after, [change]).unwrap()
    assert (again, again.history) == (after, after.history)
    assert pickle.loads(pickle.dumps(strategy)) == strategy


def test_mistakes_with_arguments_are_named():
    for mistake in (lambda: lf.seq(change), lambda: change(PROGRAM)):
        with pytest.raises(TypeError, match=r"call it first, as in change\(\.\.\.\)"):
            mistake()
    for argument in ((Var("i"),), {2: 3}):
        with pytest.raises(TypeError, match="JSON cannot hold"):
            lf.dump_schedule(change(argument)(PROGRAM).unwrap().history)
    text = json.dumps({"version": 1, "steps": [{"name": "change", "proved": False}]})
    assert "bad arguments" in lf.load_schedule(text, rules=[change]).failure().reason


def test_rules_of_one_name_never_replay_as_each_other():
    two, three = changing(2), changing(3)
    after = lf.seq(two, lf.top_down(lf.choice(three, two)))(PROGRAM).unwrap()
    assert replayed(after, [changing(3), changing(2)]).unwrap() == after
    assert "not the one that made this step" in replayed(after, [two]).failure().reason
    text = json.dumps({"version": 1, "steps": [{"name": "to_nine", "proved": False}]})
    assert "several rules" in lf.load_schedule(text, rules=[two, three]).failure().reason


def test_a_rule_is_known_again_in_another_process():
    script = f"from {__name__} import changing; print(changing(2).fingerprint)"
    environment = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == changing(2).fingerprint


RULE_FILE = """
import loopfold as lf
from loopfold.adt import Const
calls, log, NEW = {calls}, [{calls}], {new}
@lf.rule
def to_new(node: Const):  # {calls}
    global calls
    calls += 1
    log.append(node)
    return Const(NEW {sign} 1, node.dtype) if node.value == 2 else None
"""


def test_a_rule_is_known_by_its_syntax_and_constants_and_not_by_its_counters(tmp_path):
    def written(calls, new, sign):
        path = tmp_path / f"rules{len(list(tmp_path.iterdir()))}.py"
        path.write_text(RULE_FILE.format(calls=calls, new=new, sign=sign))
        return runpy.run_path(str(path))["to_new"]

    after = written(0, 8, "+")(PROGRAM).unwrap()
    assert replayed(after, [written(5, 8, "+")]).unwrap() == after
    for other in (written(0, 7, "+"), written(0, 8, "-")):
        assert "not the one" in replayed(after, [other]).failure().reason


def test_rules_that_no_source_singles_out_are_told_apart():
    sourceless = eval("lambda node: None"), eval("lambda node: node")
    on_one_line = (lambda node: None), (lambda node: node)
    for first, second in (sourceless, on_one_line):
        assert lf.rule(first).fingerprint != lf.rule(second).fingerprint


def test_a_history_prints_strategies_as_they_are_written():
    strategy = lf.within("i", lf.once(lf.choice(change((2,), 5), changing(3))))
    assert str(strategy(PROGRAM).unwrap().history[0]) == repr(strategy)


def test_a_rule_sees_the_whole_loops_around_it():
    @lf.rule
    def count_threaded_loops(store: Store, context):
        threaded = sum(loop.kind == "parallel" for loop in context.nest)
        return Store(store.tensor, store.indices, Const(threaded))

    text = "for i in parallel(N):\n for j in range(2): A[i] = {}\nB[0] = {}"
    assert count_threaded_loops(nest(text.format(7, 7))).unwrap() == nest(text.format(1, 0))
    confined = lf.within("j", count_threaded_loops)
    assert confined(nest(text.format(7, 7))).unwrap() == nest(text.format(1, 7))
