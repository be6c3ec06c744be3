"""A program made ready to run."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import Any

from loopfold.adt import Program, Refused
from loopfold.backends.binder import Binder
from loopfold.backends.copies import copied_in_and_out

Unchecked = Callable[[Sequence[Any], Sequence[int]], None]

_may_copy = ContextVar("may_copy", default=False)


def with_copies(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Make a call in which each Kernel takes what it would if it were inlined.

    That is an array by name, and one in any layout. So it does not matter to a jitted function
    which of its statements run in Python.
    """
    token = _may_copy.set(True)
    try:
        return function(*args, **kwargs)
    finally:
        _may_copy.reset(token)


class Kernel:
    """A built program. Called with one array a parameter, it writes its outputs in place.

    Wrong arguments raise Refused before anything runs. An index that leaves its tensor while the
    program runs raises IndexError, and the outputs may then be partly written. A kernel pickles as
    its program and its backend, and is built again for the machine that loads it.
    """

    def __init__(
        self,
        program: Program,
        source: str,
        unchecked: Unchecked,
        *,
        on_device: bool = False,
        backend: str | None = None,
        export: Callable[[Path, str, str | None], tuple[Path, Path]] | None = None,
    ) -> None:
        self._bind, self._export = Binder(program, on_device=on_device), export
        self.program = program
        self.backend = backend
        """The name of the backend that built it."""
        self.on_device = on_device
        """Whether it takes CuPy arrays."""
        self.source = source
        """The code that runs: LLVM IR, CUDA C++, or the program's text where it is evaluated."""
        self.sizes = self._bind.sizes
        """The program's symbolic sizes and strides, in the order that `unchecked` takes them."""
        self.unchecked = unchecked
        """`unchecked(arrays, sizes)` skips every check: wrong arguments can corrupt memory."""

    def __call__(self, /, *arrays: Any, **sizes: Any) -> None:
        """Check the arguments and run. A size that they do not settle is given by name."""
        if _may_copy.get():
            with copied_in_and_out(self._bind, arrays, sizes) as bound:
                self.unchecked(*bound)
        else:
            self.unchecked(*self._bind(arrays, sizes))

    def export(
        self, folder: str | PathLike[str], *, name: str | None = None, cpu: str | None = None
    ) -> tuple[Path, Path]:
        """Write NAME.o and NAME.h, which a C program links with no Python, and give their paths.

        The name is the program's and the processor is this one, unless others are given. A kernel
        of another backend than "llvm", or with a library call, raises Refused.
        """
        if self._export is None:
            raise Refused(
                f'only a kernel that is built for "llvm" exports, not for "{self.backend}"'
            )
        return self._export(Path(folder), self.program.name if name is None else name, cpu)

    def __repr__(self) -> str:
        names = ", ".join(param.tensor.name for param in self.program.params)
        return f"<Kernel {self.program.name}({names})>"
