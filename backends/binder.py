"""The one check of arguments, for every backend. It raises Refused before anything runs."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from loopfold.adt import Expr, Param, Program, Refused, Tensor, Var
from loopfold.adt.intervals import LARGEST_SIZE
from loopfold.adt.operators import Number
from loopfold.adt.printer import tensor_type
from loopfold.backends import devices
from loopfold.backends.sizes import Equation, Solution, is_known, value_of, values_of
from loopfold.translators.analyses.checked_integers import outgrown_at
from loopfold.translators.analyses.positions import Positions, doubtful_positions
from loopfold.translators.analyses.variables import free_variables, sizes_of
from loopfold.translators.composition.binding import takes_weakly
from loopfold.translators.promotion import PYTHON_TYPES


class Layout(NamedTuple):
    """An array's shape, and its strides in elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(array: Any) -> "Layout":
        """The layout of an aligned array."""
        size = array.itemsize
        return Layout(array.shape, tuple([stride // size for stride in array.strides]))

    @staticmethod
    def row_major(shape: tuple[int, ...]) -> "Layout":
        """The layout that a tensor has unless it declares another."""
        strides = [1] * len(shape)
        for axis in reversed(range(1, len(shape))):
            strides[axis - 1] = strides[axis] * shape[axis]
        return Layout(shape, tuple(strides))

    @property
    def stepped(self) -> list[int]:
        """The axes whose stride is ever used."""
        return [] if 0 in self.shape else [axis for axis, n in enumerate(self.shape) if n > 1]

    def fits(self, strides: Sequence[int]) -> bool:
        """Whether other strides lead to the same elements."""
        return all(self.strides[axis] == strides[axis] for axis in self.stepped)

    def may_overlap_itself(self) -> bool:
        """False where each axis steps over all that the finer ones cover."""
        covered = 0
        for stride, extent in sorted((abs(self.strides[a]), self.shape[a]) for a in self.stepped):
            if stride <= covered:
                return True
            covered += stride * (extent - 1)
        return False


class Binder:
    """Checks arguments against one program's parameters, and finds its sizes."""

    def __init__(self, program: Program, *, on_device: bool = False) -> None:
        self.on_device = on_device
        self.program, self.sizes = program, sizes_of(program)
        self._sizes_for = lru_cache(maxsize=64)(self._find_sizes)

    def __call__(
        self, arguments: Sequence[Any], given: Mapping[str, Any]
    ) -> tuple[tuple[Any, ...], tuple[int, ...]]:
        """The arguments as arrays, and the sizes, as a backend's raw callable takes them."""
        params = self.program.params
        if len(arguments) != len(params):
            names = ", ".join(param.tensor.name for param in params)
            raise Refused(
                f"{self.program.name}({names}) takes {len(params)} "
                f"argument{'s' * (len(params) != 1)}, not {len(arguments)}"
            )
        arrays = tuple(
            [as_array(*pair, self.on_device) for pair in zip(params, arguments, strict=True)]
        )
        for param, array in zip(params, arrays, strict=True):
            _check_memory(param, array)
        sizes = self._sizes_for(tuple(map(Layout.of, arrays)), self.named_sizes(given))
        check_overlap(params, arrays)
        return arrays, sizes

    def named_sizes(self, given: Mapping[str, Any]) -> tuple[tuple[Var, int], ...]:
        """Sizes that the caller gave by name, checked."""
        for name, value in given.items():
            if Var(name) not in self.sizes:
                listed = ", ".join(size.name for size in self.sizes) or "none"
                raise Refused(
                    f"{self.program.name} has no size {name!r} (it has {listed}); "
                    "pass arrays by position"
                )
            if not isinstance(value, int | np.integer) or isinstance(value, bool):
                raise Refused(f"the size {name} must be an integer, not {type(value).__name__}")
            _check_magnitude(Var(name), int(value))
        return tuple((Var(name), int(value)) for name, value in given.items())

    @cached_property
    def _positions(self) -> list[Positions]:
        return doubtful_positions(self.program)

    def _find_sizes(
        self, layouts: tuple[Layout, ...], given: tuple[tuple[Var, int], ...]
    ) -> tuple[int, ...]:
        pairs = [(p.tensor, layout) for p, layout in zip(self.program.params, layouts, strict=True)]
        shapes = [e for tensor, layout in pairs for e in shape_equations(tensor, layout.shape)]
        strides = [e for tensor, layout in pairs for e in stride_equations(tensor, layout)]
        solution = Solution(given)
        solution.solve(shapes)
        solution.solve([*shapes, *strides])
        for size in stride_symbols(self.program):  # One that is left is never stepped by.
            solution.solve([Equation(size, 0, "an axis of one element")])
        require_known(self.sizes, solution)
        for param, layout in zip(self.program.params, layouts, strict=True):
            check_shape(param.tensor, layout.shape, solution)
            _check_strides(param, layout, solution)
        for fact in self.program.assumes:
            if not value_of(fact, solution.sizes):
                raise Refused(
                    f"{self.program.name} assumes {fact}, which is false{solution.explain([fact])}"
                )
        positions = (part for each in self._positions for part in each.outgrown_at(solution.sizes))
        if part := outgrown_at(self.program, solution.sizes) or next(positions, None):
            raise Refused(f"{part} may outgrow {part.dtype}{solution.explain(self.sizes)}")
        return values_of(self.sizes, solution.sizes)


def as_array(param: Param, argument: Any, on_device: bool = False) -> Any:
    """An argument as a plain array of the parameter's type and rank, in either byte order."""
    tensor = param.tensor
    if on_device and not devices.is_on_device(argument):
        devices.require_cupy()  # Without a GPU, no other advice would help.
    wanted, scalar = tensor.dtype.numpy, param.mode == "in" and not tensor.shape
    if scalar and isinstance(argument, Number) and not isinstance(argument, np.generic):
        return _weak_scalar(tensor, argument)
    on_host = isinstance(argument, np.ndarray | np.generic if scalar else np.ndarray)
    if not on_host and not devices.is_on_device(argument):
        kind = (
            "a number"
            if scalar
            else f"a {'CuPy' if on_device else 'NumPy'} array ({tensor_type(tensor)})"
        )
        raise Refused(f"{tensor.name} must be {kind}, not {type(argument).__name__}")
    if on_host == on_device and not (on_host and scalar):
        raise devices.misplaced(tensor.name, needs_device=on_device)
    if type(argument) is not np.ndarray and isinstance(argument, np.ma.MaskedArray):
        raise Refused(f"{tensor.name} has a mask, which would be ignored; pass its .filled(...)")
    array = np.asarray(argument) if on_host else argument
    if array.dtype != wanted and array.dtype != wanted.newbyteorder():
        raise Refused(
            f"{tensor.name} must hold {wanted} ({tensor.dtype}), not {array.dtype}; "
            f'convert it with .astype("{wanted}")'
        )
    if array.ndim != len(tensor.shape):
        raise Refused(
            f"{tensor.name} is declared {tensor_type(tensor)}, of rank {len(tensor.shape)}, "
            f"but has shape {array.shape}"
        )
    return array


def _weak_scalar(tensor: Tensor, number: Number) -> Any:
    wanted = tensor.dtype.numpy
    own = next(dtype for kind, dtype in PYTHON_TYPES.items() if isinstance(number, kind))
    if not takes_weakly(tensor.dtype, own):
        raise Refused(
            f"{tensor.name} must be {tensor.dtype}, not the {type(number).__name__} given"
        )
    try:
        with np.errstate(over="ignore"):
            return np.asarray(wanted.type(number))
    except OverflowError:
        raise Refused(f"the value of {tensor.name} does not fit in {tensor.dtype}") from None


def _check_memory(param: Param, array: Any) -> None:
    name = param.tensor.name
    if not array.dtype.isnative:
        raise Refused(
            f"{name} is not in this machine's byte order; "
            f'convert it with .astype("{param.tensor.dtype.numpy}")'
        )
    if not devices.is_aligned(array):
        raise Refused(f"{name} is not aligned to its elements' size; pass {name}.copy()")
    if param.mode != "in":
        check_writable(name, array)


def check_writable(name: str, array: Any) -> None:
    """Refuse an array that is read-only, or in which one write could change two elements."""
    if not getattr(array.flags, "writeable", True):
        raise Refused(f"{name} is written, but the array is read-only; pass {name}.copy()")
    if not array.flags.c_contiguous and Layout.of(array).may_overlap_itself():
        raise Refused(f"{name} is written, but its elements may overlap; pass {name}.copy()")


def shape_equations(tensor: Tensor, shape: tuple[int, ...]) -> list[Equation]:
    """What an argument's shape says about the sizes."""
    return [Equation(*pair, tensor.name) for pair in zip(tensor.shape, shape, strict=True)]


def stride_equations(tensor: Tensor, layout: Layout) -> list[Equation]:
    """What an argument's strides say about the sizes."""
    if tensor.strides is None:
        return []
    source = f"the strides of {tensor.name}"
    return [Equation(tensor.strides[axis], layout.strides[axis], source) for axis in layout.stepped]


def stride_symbols(program: Program) -> list[Var]:
    """The symbols that appear in strides and in no shape."""
    shapes = [size for param in program.params for size in param.tensor.shape]
    in_shapes = {var for size in shapes for var in free_variables(size)}
    return [size for size in sizes_of(program) if size not in (*in_shapes, *program.integers)]


def require_known(sizes: Sequence[Var], solution: Solution) -> None:
    """Refuse where one of these symbols has no value, or one too large to index with."""
    for size in sizes:
        if not is_known(size, solution.sizes):
            raise Refused(
                f"the size {size.name} cannot be found from the arguments; give it by name"
            )
        _check_magnitude(size, solution.sizes[size])


def _check_magnitude(size: Var, value: int) -> None:
    if abs(value) > LARGEST_SIZE:
        raise Refused(f"the size {size.name} is too large: the limit is 2**40")


def check_shape(tensor: Tensor, shape: tuple[int, ...], solution: Solution) -> None:
    """Refuse a shape that is not the declared one."""
    wanted = values_of(tensor.shape, solution.sizes)
    if shape != wanted:
        raise Refused(
            f"{tensor.name} has shape {shape}, but {tensor_type(tensor)} "
            f"calls for {wanted}{solution.explain(tensor.shape)}"
        )


def _check_strides(param: Param, layout: Layout, solution: Solution) -> None:
    name = param.tensor.name
    declared: tuple[Expr, ...] | None = param.tensor.strides
    if declared is None:
        if not layout.fits(Layout.row_major(layout.shape).strides):
            raise Refused(
                f"{name} is not contiguous in row-major order; "
                f"pass np.ascontiguousarray({name}) or declare it Strided[...]"
            )
    elif not layout.fits(wanted := values_of(declared, solution.sizes)):
        raise Refused(
            f"{name} has strides of {layout.strides} elements, but {tensor_type(param.tensor)} "
            f"calls for {wanted}{solution.explain(declared)}"
        )


def check_overlap(params: Sequence[Param], arrays: Sequence[Any]) -> None:
    """Refuse an array that is written and shares an element with another."""
    for place, param in enumerate(params):
        if param.mode == "in":
            continue
        for other, array in zip(params, arrays, strict=True):
            if other is not param and devices.may_overlap(arrays[place], array):
                raise Refused(
                    f"{param.tensor.name} is written, but shares memory with "
                    f"{other.tensor.name}; pass a copy of one of them"
                )
