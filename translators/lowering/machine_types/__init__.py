"""Complex numbers and f16 in terms of the types that processors compute in."""

from loopfold.translators.lowering.machine_types.expressions import is_emulated, parts_of
from loopfold.translators.lowering.machine_types.statements import DECLARED_TYPES, in_machine_types

__all__ = ["DECLARED_TYPES", "in_machine_types", "is_emulated", "parts_of"]
