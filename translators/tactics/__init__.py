"""The automatic schedule: strategies that choose rewrites from shapes, strides and cost."""

from loopfold.translators.tactics.schedule import accurate_sums, auto_schedule, limited_schedule

__all__ = ["accurate_sums", "auto_schedule", "limited_schedule"]
