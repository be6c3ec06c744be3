"""Operators that are calls: NumPy's own loops, the C library's functions, and integer powers."""

import re
from collections.abc import Sequence

import numpy as np

from loopfold.adt import OPERATORS, DType
from loopfold.backends.c_names import math_function
from loopfold.backends.llvm.builder import Function, Value, suffix, type_name

# Where `PyUFuncObject`, a part of NumPy's public C interface, points to its loops and their data.
_LOOPS_OFFSET, _DATA_OFFSET = object.__basicsize__ + 16, object.__basicsize__ + 24
_POWER = """\
define internal {T} @{name}({T} %base, {T} %exponent) nounwind {{
entry:
  br label %bit
bit:
  %square = phi {T} [%base, %entry], [%square.next, %bit]
  %left = phi {T} [%exponent, %entry], [%left.next, %bit]
  %product = phi {T} [1, %entry], [%product.next, %bit]
  %odd = trunc {T} %left to i1
  %factor = select i1 %odd, {T} %square, {T} 1
  %product.next = mul {T} %product, %factor
  %square.next = mul {T} %square, %square
  %left.next = lshr {T} %left, 1
  %more = icmp ne {T} %left.next, 0
  br i1 %more, label %bit, label %done
done:
  ret {T} %product.next
}}"""


def call_library(f: Function, op: str, operands: Sequence[Value], in_c: bool = False) -> Value:
    """Apply an operator whose operands and result all have one type, by NumPy's loop or `in_c`."""
    dtype, lanes = operands[0].dtype, max(operand.lanes for operand in operands)
    args = [f.spread(operand, lanes) for operand in operands]
    in_numpy = dtype.kind == "f" and isinstance(OPERATORS[op].function, np.ufunc) and not in_c
    loop = _numpy_loop if in_numpy and f.module.target.has_numpy else _scalar_loop
    # The lanes pass through memory, so one small function serves every width. The gaps keep NumPy
    # from taking two operands to overlap, for which it has other code.
    slots = [f.shared_local(f"[2 x {arg.type}]", f"lanes{n}") for n, arg in enumerate(args)]
    for arg, slot in zip(args, slots, strict=True):
        f.do(f"store {arg}, ptr {slot}, align 64")
    name, arrays = f"{op}.{dtype}.{loop.__name__}", [f"ptr %a{n}" for n in range(len(args))]
    if name not in f.module.definitions:  # It leaves the results in its first array.
        loop(each := Function(f.module), op, dtype, arrays)
        each.do("ret void")
        each.define(name, f"internal void @{name}(i64 %lanes, {', '.join(arrays)}) noinline")
    f.call("void", name, f"i64 {lanes}", *(f"ptr {slot}" for slot in slots))
    return f.value(f"load {args[0].type}, ptr {slots[0]}, align 64", dtype, lanes)


def ufuncs_named_in(source: str) -> dict[str, int]:
    """The address of each ufunc whose loops some code calls."""
    return {f"numpy.{op}": id(getattr(np, op)) for op in re.findall(r"@numpy\.(\w+) =", source)}


def _numpy_loop(f: Function, op: str, dtype: DType, arrays: Sequence[str]) -> None:
    letter = dtype.numpy.char
    loop = getattr(np, op).types.index(f"{letter * len(arrays)}->{letter}")
    f.module.declarations[f"numpy.{op}"] = f"@numpy.{op} = external constant i8"

    def entry_of(offset: int) -> str:
        table = f.emit(f"load ptr, ptr getelementptr (i8, ptr @numpy.{op}, i64 {offset})")
        return f.emit(f"load ptr, ptr {f.emit(f'getelementptr ptr, ptr {table}, i64 {loop}')}")

    steps = [f"i64 {dtype.itemsize}"] * (len(arrays) + 1)
    operands = ", ".join(map(f.words, ([*arrays, arrays[0]], ["i64 %lanes"], steps)))
    f.do(f"call void {entry_of(_LOOPS_OFFSET)}({operands}, ptr {entry_of(_DATA_OFFSET)})")


def _scalar_loop(f: Function, op: str, dtype: DType, arrays: Sequence[str]) -> None:
    scalar = type_name(dtype)
    if dtype.kind == "f":
        function = math_function(op, dtype)
        # `nobuiltin` keeps LLVM from trading one function for another.
        declared = f"declare {scalar} @{function}({', '.join([scalar] * len(arrays))})"
        f.module.declarations[function] = f"{declared} nobuiltin nounwind willreturn memory(none)"
    else:
        assert op == "power", f"no code for {op} on {dtype}"
        function = f"power.{suffix(dtype, 1)}"
        f.module.definitions[function] = _POWER.format(T=scalar, name=function)
    with f.loop("lane", "0", "%lanes") as lane:
        places = [f.emit(f"getelementptr {scalar}, {array}, i64 {lane}") for array in arrays]
        operands = [f.value(f"load {scalar}, ptr {place}", dtype) for place in places]
        f.do(f"store {scalar} {f.call(scalar, function, *operands)}, ptr {places[0]}")
