"""Which backend serves a call, from where its arrays are."""

import numpy as np

from loopfold.backends import devices
from loopfold.tracing.guards import HasLayout, Reading
from loopfold.tracing.trace_call import Traced


def backend_for(traced: Traced, asked: str | None) -> str:
    """The backend that was asked for, or else the compiler for these arrays."""
    host, device = list[str](), list[str]()
    for param, source in zip(traced.program.params, traced.sources, strict=True):
        for layout in source.expected if isinstance(source, Reading) else ():
            if isinstance(layout, HasLayout) and layout.kind is not np.ndarray:
                device.append(source.label)
            elif isinstance(layout, HasLayout) and (layout.shape or param.mode != "in"):
                host.append(source.label)  # A lone number can go to a kernel from anywhere.
    backend = asked or ("cuda" if device else "llvm")
    why = f'the backend is "{backend}"' if asked else ""
    if backend in devices.ON_DEVICE:
        devices.require_cupy()
        if host:
            why = why or f"{device[0]} is a CuPy array"
            raise devices.misplaced(host[0], needs_device=True, why=why)
    elif device:
        raise devices.misplaced(device[0], needs_device=False, why=why)
    return backend
