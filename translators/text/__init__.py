"""The text form, read with `ast` and never executed."""

from loopfold.translators.text.function import parse

__all__ = ["parse"]
