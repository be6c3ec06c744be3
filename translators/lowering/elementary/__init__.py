"""Elementary functions as branch-free arithmetic, within 4 ulp over their whole range.

Every definition has three steps: reduce the argument to a short interval by an identity, evaluate
a minimax polynomial there, and undo the reduction.
"""

from loopfold.translators.lowering.elementary.expansion import (
    EXPANDED,
    expand_constant_powers,
    expand_elementary,
)

__all__ = ["EXPANDED", "expand_constant_powers", "expand_elementary"]
