"""Finding the Python loops that a trace unrolled, so that their kernels are compiled once."""

from loopfold.translators.rolling.loops import Rolled, roll
from loopfold.translators.rolling.pieces import count_barriers, schedule_in_pieces

__all__ = ["Rolled", "count_barriers", "roll", "schedule_in_pieces"]
