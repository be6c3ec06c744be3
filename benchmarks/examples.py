"""The programs of examples/, and functions that leave little to fuse, beside plain NumPy."""

import copy
import sys
from collections.abc import Callable, Container, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

import loopfold as lf
from benchmarks.timing import interleaved, seconds
from examples import black_scholes, heat, kmeans, mlp, nbody

EXAMPLES = {
    "heat": (heat.diffuse, heat.problem),
    "nbody": (nbody.advance, nbody.problem),
    "kmeans": (kmeans.kmeans_step, kmeans.problem),
    "mlp": (mlp.predict, mlp.problem),
    "black_scholes": (black_scholes.black_scholes, black_scholes.problem),
}


def _add_in_place(x, y):
    x += y


def _shift_in_place(x):
    x[1:] = x[:-1]


def _fill(x):
    x[...] = 1


def _clear_small(x):
    x[x < 0.5] = 0


def _set_one_row(x):
    y = np.zeros(x.shape)
    y[0] = x[0]
    return y


# Each parameter's name says which of `_operands` it gets.
AWKWARD: dict[str, Callable[..., Any]] = {
    "add": lambda x, y: x + y,
    "add in place": _add_in_place,
    "shift in place": _shift_in_place,
    "fill": _fill,
    "masked fill": _clear_small,
    "mostly zeros": _set_one_row,
    "copy": lambda x: x.copy(),
    "astype": lambda x: x.astype(np.float32),
    "compare": lambda x: x > 0.5,
    "exp": lambda x: np.exp(x),
    "tanh": lambda x: np.tanh(x),
    "cbrt": lambda x: np.cbrt(x),
    "power": lambda x, y: x**y,
    "remainder": lambda x, y: x % y,
    "integer division": lambda picks: picks // 7,
    "bytes": lambda image: image + image,
    "view": lambda x: x[::2, 1:],
    "view of a result": lambda x: (x + 1).T,
    "transposed copy": lambda x: x.T.copy(),
    "add transposed": lambda x, y: x + y.T,
    "channels first": lambda image: image.transpose(2, 0, 1).copy(),
    "reversed copy": lambda x: x[::-1, ::-1].copy(),
    "ravel transposed": lambda x: x.T.ravel(),
    "concatenate": lambda x, y: np.concatenate([x, y], axis=1),
    "stack last": lambda x, y: np.stack([x, y], axis=-1),
    "roll": lambda x: np.roll(x, 5, axis=1),
    "pad": lambda x: np.pad(x, 1),
    "gather": lambda flat, picks: flat[picks],
    "gather rows": lambda x, rows: x[rows],
    "sum": lambda x: x.sum(),
    "column sums": lambda x: x.sum(axis=0),
    "max": lambda x: x.max(),
    "max of bytes": lambda image: image.max(),
    "any": lambda mask: mask.any(),
    "count_nonzero": lambda mask: np.count_nonzero(mask),
    "argmax": lambda flat: flat.argmax(),
    "argmax of rows": lambda x: x.argmax(axis=1),
    "argmax of columns": lambda x: x.argmax(axis=0),
    "norm": lambda flat: np.linalg.norm(flat),
    "cumsum": lambda flat: np.cumsum(flat),
    "sort": lambda x: np.sort(x),
    "dot": lambda flat: flat @ flat,
    "matrix times vector": lambda x, y: x @ y[0],
    "matmul transposed": lambda x, y: x.T @ y[:, :64],
    "einsum": lambda x, y: np.einsum("ij,ij->i", x, y),
}


def _operands() -> dict[str, Any]:
    rng = np.random.default_rng(0)
    x, y = rng.random((2000, 2000)), rng.random((2000, 2000))
    return {
        "x": x,
        "y": y,
        "flat": y.ravel(),
        "mask": x > 0.5,
        "picks": rng.integers(x.size, size=x.size),
        "rows": rng.permutation(len(x)),
        "image": rng.integers(256, size=(2000, 2000, 3), dtype=np.uint8),
    }


def _cases() -> Iterator[tuple[str, Callable[..., Any], tuple[Any, ...]]]:
    for name, (jitted, problem) in EXAMPLES.items():
        yield name, jitted.__wrapped__, problem()
    operands = _operands()
    for name, function in AWKWARD.items():
        parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
        yield name, function, tuple(operands[parameter] for parameter in parameters)


def _check(name: str, calls: Mapping[str, Any]) -> None:
    """Both give the same results, and leave the same arguments."""
    outcomes = []
    for call in calls.values():
        result = call()
        values = (*(result if type(result) is tuple else [result]), *call.args)
        outcomes.append([value for value in values if isinstance(value, np.ndarray | np.generic)])
    for wanted, got in zip(*outcomes, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-9, err_msg=name)


def report(only: Container[str] = ()) -> None:
    """Print a Markdown table, after checking that each result is NumPy's."""
    print("| | first call, s | NumPy, ms | loopfold, ms | vs NumPy |\n|---|--:|--:|--:|--:|")
    for name, function, args in _cases():
        if only and name not in only:
            continue
        jitted = lf.jit(function, strict=True)
        calls = {
            "NumPy": partial(function, *copy.deepcopy(args)),
            "loopfold": partial(jitted, *copy.deepcopy(args)),
        }
        first = seconds(partial(jitted, *copy.deepcopy(args)))
        _check(name, calls)
        # The pause outlasts the spinning of OpenBLAS's threads, which would take a core from ours.
        plain, ours = interleaved(calls, rounds=5, settle_seconds=0.15).values()
        cells = f"{first:.2f} | {plain * 1e3:.3f} | {ours * 1e3:.3f} | {plain / ours:.2f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    report(sys.argv[1:])
