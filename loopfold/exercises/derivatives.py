"""Notebook 12: the chain rule, the rule for a Store, and checkpoints."""

from math import isqrt
from numbers import Integral
from typing import Any

import numpy as np

from loopfold.adt import DType, Expr, Load, OpCall, Param, Program, Stmt, Store, Tensor, Var
from loopfold.backends import run
from loopfold.exercises.judging import called, require, succeeded

X, T, D_X, D_T = (Tensor(name, DType.F64, (2,)) for name in ("X", "T", "d_X", "d_T"))  # type: ignore[arg-type]
_START = {"X": [2.0, 3.0], "T": [5.0, 7.0], "d_X": [10.0, 20.0], "d_T": [100.0, 1000.0]}
_I, _J = Var("i"), Var("j")


def _adjoints_after(statements: Any, i: int = 0, j: int = 0) -> list[float]:
    """d_X and then d_T."""
    params = (Param(X), Param(T), Param(D_X, "inout"), Param(D_T, "inout"))
    arrays = {name: np.array(values) for name, values in _START.items()}
    result = run(Program("f", params, statements, integers=(_I, _J)), {**arrays, "i": i, "j": j})
    outputs = succeeded(result, "It does not run: ")
    return [*outputs["d_X"].tolist(), *outputs["d_T"].tolist()]


def chain_rule(gains: Any) -> str:
    for value, slopes, hint in (
        (X[0] * X[1], [3, 2], "Each factor gains g times the other."),
        (OpCall("sin", (X[0],)), [np.cos(2), 0], "The slope of sin is cos."),
        (OpCall("sin", (X[0] * X[0],)), [4 * np.cos(4), 0], "Hand each amount on to `gains`."),
    ):
        pairs = called(lambda e: gains(e, D_T[0]), value, str(value))
        is_pairs = isinstance(pairs, list) and all(
            isinstance(p, tuple)
            and len(p) == 2
            and isinstance(p[0], Load)
            and isinstance(p[1], Expr)
            for p in pairs
        )
        require(is_pairs, f"For {value}, give a list of pairs of a Load and an expression.")
        adding = [Store(D_X, x.indices, D_X[x.indices] + amount) for x, amount in pairs]
        got = np.subtract(_adjoints_after(adding)[:2], _START["d_X"])
        wanted = np.multiply(slopes, 100)
        require(
            np.allclose(got, wanted),
            f"For {value} at X = [2, 3] and g = 100, X gains {got}, not {wanted}. {hint}",
        )
    return "One pass down the tree gives every load its share."


def store_rule(undo: Any) -> str:
    for value, j, wanted, hint in (
        (X[_J] * X[_J], 1, [10, 620, None, 1000], "Add each gain to what the adjoint has."),
        (X[_J], 1, [10, 120, 0, 1000], "The old T[i] is lost, so its adjoint starts again at 0."),
        (T[_I] * X[_J], 1, [10, 520, 300, 1000], "Keep g, clear the adjoint, and only then add."),
        (T[_J] * X[_J], 0, [510, 20, 200, 1000], "T[j] may be T[i], so clear before you add."),
    ):
        store = Store(T, (_I,), value)
        statements = called(undo, store, str(store))
        is_code = isinstance(statements, list) and all(isinstance(s, Stmt) for s in statements)
        require(is_code, "Give a list of statements.")
        got = _adjoints_after(statements, 0, j)
        require(
            all(n is None or n == found for n, found in zip(wanted, got, strict=True)),
            f"For {store} at i = 0, j = {j}, it leaves d_X = {got[:2]} and d_T = {got[2:]}. {hint}",
        )
    return "That is the whole rule for writing in place, whichever elements coincide."


def fewest_states(segment_length: Any) -> str:
    for steps in (100, 10_000, 12_345, 1):
        length = called(segment_length, steps, f"{steps} steps")
        require(
            isinstance(length, Integral) and int(length) > 0,
            f"Give a whole number, not {length!r}.",
        )
        kept = -(-steps // length) + length
        require(
            kept <= 2 * isqrt(steps) + 2,
            f"For {steps} steps that keeps {kept} states. Make the two terms about equal.",
        )
    return "About twice the square root, for the price of one more forward sweep."
