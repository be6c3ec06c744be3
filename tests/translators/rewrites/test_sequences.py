"""The law, on generated programs: whatever sequence of rewrites is accepted keeps the outputs."""

from collections import Counter

import pytest
from hypothesis import Phase, seed, settings

from loopfold.adt import If, transform
from loopfold.translators.rewrites import REWRITES
from tests.translators.rewrites.sequences import law


@pytest.mark.slow
def test_generated_sequences_keep_the_outputs():
    tally = Counter()
    settings(max_examples=30)(law(tally))()
    assert tally.total() > 45 and len(tally) > 8


@pytest.mark.parametrize("name", REWRITES)
@pytest.mark.slow
def test_each_rewrite_changes_some_program_in_a_sequence_that_keeps_its_outputs(name):
    tally = Counter()
    seed(name)(settings(max_examples=3)(law(tally, including=name)))()
    assert tally[name]


def test_the_law_catches_a_rewrite_that_is_wrong(monkeypatch):
    def without_else(program):
        return transform(program, lambda n: If(n.cond, n.then) if type(n) is If else None)

    monkeypatch.setattr(REWRITES["simplify"], "change", without_else)
    test = law(Counter(), including="simplify", most_steps=1, backends=())
    with pytest.raises(AssertionError, match="and is now"):
        settings(phases=[Phase.generate], report_multiple_bugs=False)(test)()
