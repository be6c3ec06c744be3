"""`cupy.asarray` and its like, which copy a NumPy array to the device on every call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopfold.backends.devices import is_on_device, to_device
from loopfold.tracing.containers import leaves
from loopfold.tracing.inputs import Inputs
from loopfold.tracing.tracer import Tracer, refuse, view_of


def construct(
    namesake: Any, inputs: Inputs, read: Callable[..., Any], a: Any, /, *args: Any, **options: Any
) -> Any:
    """Trace one of them. The device's copy of a NumPy array becomes an input of its own."""
    on_host = [each for each in inputs.found if type(each.value) is np.ndarray]
    for each in on_host if type(a) is Tracer else ():
        if view_of(a) is each.view:
            if options.get("copy") is False:
                refuse(a._recording, f"{each.reading.label} cannot reach the device without a copy")
            inputs.uploaded.add(view_of(a).buffer)
            label, copy = each.reading.label, to_device(each.value)
            uploaded = read(each.reading, "applied", to_device, copy, label, "captured")
            return namesake(uploaded.copy("K"), *args, **options)
    given = {each.view.buffer for each in inputs.found if each.view and is_on_device(each.value)}
    for leaf in leaves(a) if any(each.value.ndim for each in on_host) else ():
        if type(leaf) is Tracer and view_of(leaf).buffer not in given:
            refuse(leaf._recording, "only a whole NumPy array is traced on its way to the device")
    return namesake(a, *args, **options)
