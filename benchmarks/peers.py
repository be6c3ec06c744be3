"""The same NumPy functions under jax.jit, torch.compile and numexpr, each on its own arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numexpr
import numpy as np
import torch

from benchmarks.namespaces import over, torch_as_numpy

jax.config.update("jax_enable_x64", True)

Contender = Callable[[], Any]

TORCH_AS_NUMPY = torch_as_numpy()

NUMEXPR: dict[str, Callable[..., Any]] = {
    "bias_gelu": lambda x, b: numexpr.evaluate(
        "h * (x + b) * (1 + tanh(s * ((x + b) + c * (x + b) * (x + b) * (x + b))))",
        {"x": x, "b": b, **_f32(h=0.5, s=0.7978845608, c=0.044715)},
    ),
    "swiglu": lambda g, u: numexpr.evaluate("g / (1 + exp(-g)) * u", {"g": g, "u": u}),
    "polar f64": lambda x, y: tuple(
        numexpr.evaluate(formula, {"x": x, "y": y})
        for formula in ("log1p(sqrt(x * x + y * y))", "arctan2(y, x)")
    ),
    "haversine": lambda a, b, c, d: numexpr.evaluate(
        "12742.0 * arcsin(sqrt(sin((c - a) / 2)**2 + cos(a) * cos(c) * sin((d - b) / 2)**2))",
        {"a": a, "b": b, "c": c, "d": d},
    ),
}


def _f32(**constants: float) -> dict[str, np.float32]:
    return {name: np.float32(value) for name, value in constants.items()}


def _numexpr_adam(w: Any, g: Any, m: Any, v: Any) -> tuple[Any, Any, Any]:
    m = numexpr.evaluate("a * m + b * g", {"m": m, "g": g, **_f32(a=0.9, b=0.1)})
    v = numexpr.evaluate("a * v + b * g * g", {"v": v, "g": g, **_f32(a=0.999, b=0.001)})
    names = {"w": w, "m": m, "v": v, **_f32(a=1e-3, b=1e-8)}
    return numexpr.evaluate("w - a * m / (sqrt(v) + b)", names), m, v


def _numexpr_blur(image: Any) -> Any:
    def mean(a: Any, b: Any, c: Any) -> Any:
        return numexpr.evaluate("(a + b + c) / n", {"a": a, "b": b, "c": c, **_f32(n=3)})

    across = mean(image[:, :-2], image[:, 1:-1], image[:, 2:])
    blur = mean(across[:-2], across[1:-1], across[2:])
    sides = {"e": blur[1:-1, 2:], "w": blur[1:-1, :-2], "s": blur[2:, 1:-1], "n": blur[:-2, 1:-1]}
    return numexpr.evaluate("sqrt((e - w) ** 2 + (s - n) ** 2)", sides)


NUMEXPR |= {"adam_step": _numexpr_adam, "blur_edges": _numexpr_blur}


def contenders(
    name: str, function: Callable[..., Any], args: Sequence[Any]
) -> dict[str, Contender]:
    """A call of each peer that can express the function. Each returns once its results exist."""
    torch.compiler.reset()
    by_torch = torch.compile(over(TORCH_AS_NUMPY, function), dynamic=False, fullgraph=True)
    tensors = [torch.from_numpy(arg).clone() for arg in args]
    by_jax = jax.jit(over(jax.numpy, function))
    buffers = [jax.numpy.array(arg) for arg in args]
    calls: dict[str, Contender] = {
        "torch.compile": lambda: by_torch(*tensors),
        "jax.jit": lambda: jax.block_until_ready(by_jax(*buffers)),
    }
    if name in NUMEXPR:
        copies = [arg.copy() for arg in args]
        calls["numexpr"] = lambda: NUMEXPR[name](*copies)
    return calls


def memory_floor(bytes_read: int, bytes_written: int) -> Contender:
    """Streaming as many bytes on the same threads, into memory that is already mapped."""
    source, target = torch.ones(bytes_read // 4), torch.ones(bytes_written // 4)
    copied = min(len(source), len(target))

    def stream() -> None:
        target[:copied].copy_(source[:copied])
        target[copied:].zero_()
        source[copied:].sum()

    return stream
