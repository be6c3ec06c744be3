"""The law, on random programs: whatever sequence of rewrites is accepted keeps the outputs."""

import pytest

from loopfold.translators.rewrites import REWRITES
from tests.translators.rewrites.sequences import SEEDS_A_PROGRAM, check_sequence, first_change


@pytest.mark.parametrize("program", range(18))
def test_random_sequences_keep_the_outputs(program):
    for seed in range(program * SEEDS_A_PROGRAM, program * SEEDS_A_PROGRAM + 2):
        outcome = check_sequence(seed)
        assert outcome.failure is None, outcome.failure


@pytest.mark.parametrize("name", REWRITES)
def test_each_rewrite_changes_some_random_program_and_keeps_its_outputs(name):
    """So that refusing everything, or changing nothing, cannot pass."""
    outcome = first_change(name)
    assert outcome.failure is None, outcome.failure
    assert outcome.steps[0].step.name == name
