"""Memory for results.

A large `np.empty` comes fresh from the operating system, and the first write to each page then
costs more than most kernels do. So the memory of large results is used again once they are gone.
"""

import weakref
from typing import Any, Literal

import numpy as np

# A load waits on any recent store whose address has the same low 12 bits. NumPy's large arrays
# start just after a page boundary, so results start half a page on.
_PAGE, _START = 4096, 2048
_SMALLEST_KEPT = 2**17
_MOST_SPARE_BYTES, _MOST_SPARES = 2**29, 16

Block = tuple[np.ndarray[Any, Any], int]
"""Some bytes, and where among them a result starts."""

# No lock, since the collector may return a block in the middle of any line. Each change is one
# atomic call, and a block belongs to whoever removed it.
_spares: dict[int, Block] = {}


def empty(
    shape: tuple[int, ...], dtype: Any, order: Literal["C", "F"] = "C"
) -> np.ndarray[Any, Any]:
    """Like `np.empty`. A large array is aligned to a cache line, and its pages are often warm."""
    plain = np.empty(shape, dtype, order)  # Untouched memory costs next to nothing.
    if plain.nbytes < _SMALLEST_KEPT or plain.dtype.hasobject:
        return plain
    size, count = plain.nbytes, plain.size
    del plain
    block = _spare(size) or _fresh(size)
    # Through a memoryview, every view of the result has `flat` as its base, not the block.
    flat = np.frombuffer(block[0].data, dtype, count, block[1])
    weakref.finalize(flat, _take_back, block).atexit = False  # Exit handlers may still read it.
    return flat.reshape(shape, order=order)


def _fresh(size: int) -> Block:
    try:
        memory = np.empty(size + _PAGE, np.uint8)
    except MemoryError:
        _spares.clear()
        memory = np.empty(size + _PAGE, np.uint8)
    return memory, (_START - memory.ctypes.data) % _PAGE


def _spare(size: int) -> Block | None:
    """The block most recently returned that is large enough and not much larger."""
    for key, (memory, _) in reversed(_spares.copy().items()):
        if size <= memory.size - _PAGE <= size + size // 8 and (block := _spares.pop(key, None)):
            return block
    return None


def _take_back(block: Block) -> None:
    """Keep a block, and drop the older spares that no longer fit within the bounds."""
    _spares[id(block)] = block
    total = 0
    for count, (key, (memory, _)) in enumerate(reversed(_spares.copy().items())):
        if count >= _MOST_SPARES or total + memory.size > _MOST_SPARE_BYTES:
            _spares.pop(key, None)
        else:
            total += memory.size
