"""The native code that all kernels share, linked once a process."""

import ctypes
import os
import re
import threading
from collections.abc import Callable, Mapping
from functools import cache

from loopfold.backends.disk_cache import remembered
from loopfold.backends.llvm.native import link, object_code
from loopfold.backends.llvm.runtime import entry, pool, results, scratch, signals, workers
from loopfold.backends.llvm.runtime.entry import NO_MEMORY, PYTHON_ERROR
from loopfold.backends.llvm.targets import Target, host

__all__ = ["NO_MEMORY", "PYTHON_ERROR", "runtime"]

_EXPORT = re.compile(r"^(?:define \w+ )?@(loopfold_\w+)(?:\(| = constant)", re.MULTILINE)
_first_use = threading.Lock()


def runtime() -> Mapping[str, int]:
    """The addresses of all that the one runtime of this process defines as `loopfold_...`."""
    with _first_use:
        return _load()


def _compiled(source: str, target: Target) -> bytes:
    return object_code(source, target, quickly=True)


@cache
def _load() -> Mapping[str, int]:
    parts = (part.SOURCE for part in (signals, entry, pool, workers, scratch, results))
    source = "\n".join(["@loopfold_threads = external global i64", *parts])
    imports = {"loopfold_threads": ctypes.addressof(workers.threads), "Py_None": id(None)}
    exports = _EXPORT.findall(source)
    library = link(remembered(_compiled, source, host()), imports, exports)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))  # A result may outlive every module.
    symbols = {name: library[name] for name in exports}

    def procedure(name: str) -> Callable[[], None]:
        return ctypes.PYFUNCTYPE(None)(symbols[f"loopfold_{name}"])

    for name in ("reset_pool", "reset_scratch", "find_main_thread"):
        procedure(name)()
        os.register_at_fork(after_in_child=procedure(name))
    os.register_at_fork(before=procedure("before_fork"))
    return symbols


os.register_at_fork(
    before=_first_use.acquire, after_in_parent=_first_use.release, after_in_child=_first_use.release
)
