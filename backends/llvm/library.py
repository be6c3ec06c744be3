"""Operators that are calls: NumPy's own loops, the C library's `erf`, and integer powers."""

from collections.abc import Sequence

import numpy as np

from loopfold.adt import OPERATORS, DType
from loopfold.backends.llvm.builder import Function, Module, Value, suffix, type_name
from loopfold.backends.llvm.ufunc_loops import slot_name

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


def call_library(f: Function, op: str, args: Sequence[Value]) -> Value:
    """Apply an operator whose operands and result all have one type."""
    dtype, lanes = args[0].dtype, args[0].lanes
    # The lanes pass through memory, so one small function serves every width. The gaps keep NumPy
    # from taking two operands to overlap, for which it has other code.
    slots = [f.shared_local(f"[2 x {arg.type}]", f"lanes{n}", 64) for n, arg in enumerate(args)]
    for arg, slot in zip(args, slots, strict=True):
        f.do(f"store {arg}, ptr {slot}, align 64")
    in_numpy = dtype.kind == "f" and isinstance(OPERATORS[op].function, np.ufunc)
    each = (_numpy_loop if in_numpy else _scalar_loop)(f.module, op, dtype, len(args))
    f.call("void", each, f"i64 {lanes}", *(f"ptr {slot}" for slot in slots))
    return f.value(f"load {args[0].type}, ptr {slots[0]}, align 64", dtype, lanes)


def _numpy_loop(module: Module, op: str, dtype: DType, arity: int) -> str:
    """A function that applies a ufunc along arrays, and leaves the results in the first."""
    name, arrays = f"{op}.{dtype}.each", [f"ptr %a{n}" for n in range(arity)]
    if name not in module.definitions:
        f = Function(module)

        def listed(*words: str) -> str:
            start = f.local(f"[{len(words)} x i64]")
            for place, word in enumerate(words):
                f.do(f"store {word}, ptr {f.emit(f'getelementptr i64, ptr {start}, i64 {place}')}")
            return f"ptr {start}"

        def entry_of(table: str) -> str:
            slot = slot_name(op, dtype, table)
            module.declarations[slot] = f"@{slot} = external constant ptr"
            return f.emit(f"load ptr, ptr @{slot}")

        steps = [f"i64 {dtype.itemsize}"] * (arity + 1)
        operands = f"{listed(*arrays, arrays[0])}, {listed('i64 %lanes')}, {listed(*steps)}"
        f.do(f"call void {entry_of('functions')}({operands}, ptr {entry_of('data')})")
        f.do("ret void")
        f.define(name, f"internal void @{name}(i64 %lanes, {', '.join(arrays)}) noinline")
    return name


def _scalar_function(module: Module, op: str, dtype: DType, arity: int) -> str:
    scalar = type_name(dtype)
    if dtype.kind != "f":
        assert op == "power", f"no code for {op} on {dtype}"
        name = f"power.{suffix(dtype, 1)}"
        module.definitions[name] = _POWER.format(T=scalar, name=name)
        return name
    name = op + ("f" if dtype is DType.F32 else "")
    # `nobuiltin` keeps LLVM from trading one function for another.
    signature = f"{scalar} @{name}({', '.join([scalar] * arity)})"
    module.declarations[name] = f"declare {signature} nobuiltin nounwind willreturn memory(none)"
    return name


def _scalar_loop(module: Module, op: str, dtype: DType, arity: int) -> str:
    """The same, for an operator that is computed one lane at a time."""
    function = _scalar_function(module, op, dtype, arity)
    name, scalar = f"{function}.each", type_name(dtype)
    if name not in module.definitions:
        f = Function(module)
        with f.loop("lane", "0", "%lanes") as lane:
            places = [
                f.emit(f"getelementptr {scalar}, ptr %a{n}, i64 {lane}") for n in range(arity)
            ]
            operands = [f.value(f"load {scalar}, ptr {place}", dtype) for place in places]
            f.do(f"store {scalar} {f.call(scalar, function, *operands)}, ptr {places[0]}")
        f.do("ret void")
        arrays = ", ".join(f"ptr %a{n}" for n in range(arity))
        f.define(name, f"internal void @{name}(i64 %lanes, {arrays}) noinline")
    return name
