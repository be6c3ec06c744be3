"""A program made ready to run."""

from collections.abc import Callable, Sequence
from typing import Any

from loopfold.adt import Program
from loopfold.backends.binder import Binder

Unchecked = Callable[[Sequence[Any], Sequence[int]], None]


class Kernel:
    """A built program. Called with one array a parameter, it writes its outputs in place.

    Wrong arguments raise Refused before anything runs. An index that leaves its tensor while the
    program runs raises IndexError, and the outputs may then be partly written.
    """

    def __init__(
        self, program: Program, source: str, unchecked: Unchecked, *, on_device: bool = False
    ) -> None:
        self._bind = Binder(program, on_device=on_device)
        self.program = program
        self.on_device = on_device
        """Whether it takes CuPy arrays."""
        self.source = source
        """The code that runs: LLVM IR, CUDA C++, or the program's text where it is evaluated."""
        self.sizes = self._bind.sizes
        """The program's symbolic sizes and strides, in the order that `unchecked` takes them."""
        self.unchecked = unchecked
        """`unchecked(arrays, sizes)` skips every check: wrong arguments can corrupt memory."""

    def __call__(self, /, *arrays: Any, **sizes: int) -> None:
        """Check the arguments and run. A size that they do not settle is given by name."""
        self.unchecked(*self._bind(arrays, sizes))

    def __repr__(self) -> str:
        names = ", ".join(param.tensor.name for param in self.program.params)
        return f"<Kernel {self.program.name}({names})>"
