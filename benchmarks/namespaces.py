"""A NumPy function over another array library. Each library is imported only when asked for."""

import types
from collections.abc import Callable
from typing import Any


def over(namespace: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of the function in which `np` means another array library."""
    return types.FunctionType(
        function.__code__.replace(), {**function.__globals__, "np": namespace}
    )


def torch_as_numpy() -> types.ModuleType:
    """torch takes NumPy's `axis` and `keepdims`, so only three names differ."""
    import torch

    module = types.ModuleType("torch_as_numpy")
    vars(module).update(vars(torch), max=torch.amax, min=torch.amin, power=torch.pow)
    return module
