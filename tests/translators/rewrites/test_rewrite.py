import pickle
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Step
from loopfold.translators.rewrites import REWRITES
from tests.translators.rewrites.checks import nest

ROOT = Path(__file__).parents[3]


def test_a_rewrite_is_data():
    step = lf.split("i", 4)
    assert step == lf.split(loop="i", factor=np.int64(4)) == pickle.loads(pickle.dumps(step))
    assert step != lf.split("i", 8)
    assert repr(step) == "split('i', 4)"
    assert len({lf.merge_loops(), lf.merge_loops(None, None)}) == 1


def test_a_step_is_recorded_shares_what_it_left_and_changes_nothing():
    program = nest("for i in range(N): A[i] = 0\nfor j in range(N): B[j] = 0")
    text, after = str(program), lf.split("i", 4)(program).unwrap()
    assert after.history == (Step("split", ("i", 4)),)
    assert after.body[1] is program.body[1]
    assert (str(program), program.history) == (text, ())


def test_a_refusal_names_the_step_and_the_candidates():
    program = nest("for i in range(N): A[i] = 0\nfor i in range(N): B[i] = 0")
    assert str(lf.split("i", 4)(program).failure()) == (
        "split('i', 4): 'i' names more than one loop; choose from i#0, i#1"
    )
    assert "expected a Program" in lf.simplify()("def f(): pass").failure().reason


@pytest.mark.parametrize("name", REWRITES)
def test_each_rewrite_is_public_and_documents_an_example_and_its_refusals(name):
    assert getattr(lf, name) is REWRITES[name]
    assert f"lf.{name}(" in REWRITES[name].__doc__
    assert "refuse" in REWRITES[name].__doc__.lower()


def test_the_reference_is_current():
    script = runpy.run_path(ROOT / "scripts" / "write_rewrite_reference.py")
    current = (ROOT / "docs" / "rewrites.md").read_text() == script["reference"]()
    assert current, "run scripts/write_rewrite_reference.py"


def test_the_scheduling_page_prints_what_it_says(capsys):
    page = (ROOT / "docs" / "scheduling.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    shown = "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL))
    assert capsys.readouterr().out.split() == shown.split()
