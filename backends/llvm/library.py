"""Operators that run one lane at a time: the C library's functions, and integer powers."""

from collections.abc import Sequence

from loopfold.adt import DType
from loopfold.backends.llvm.builder import Function, Module, Value, suffix, type_name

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
    name = _scalar_function(f.module, op, dtype, len(args))
    if lanes == 1:
        return Value(f.call(type_name(dtype), name, *args), dtype)
    # The lanes pass through memory, so one small loop serves every width.
    slots = [f.shared_local(arg.type, f"lanes{n}", 64) for n, arg in enumerate(args)]
    for arg, slot in zip(args, slots, strict=True):
        f.do(f"store {arg}, ptr {slot}, align 64")
    each = _over_lanes(f.module, name, dtype, len(args))
    f.call("void", each, f"i64 {lanes}", *(f"ptr {slot}" for slot in slots))
    return f.value(f"load {args[0].type}, ptr {slots[0]}, align 64", dtype, lanes)


def _scalar_function(module: Module, op: str, dtype: DType, arity: int) -> str:
    scalar = type_name(dtype)
    if dtype.kind != "f":
        assert op == "power", f"no code for {op} on {dtype}"
        name = f"power.{suffix(dtype, 1)}"
        module.definitions[name] = _POWER.format(T=scalar, name=name)
        return name
    name = op.replace("arc", "a").replace("power", "pow") + ("f" if dtype is DType.F32 else "")
    # `nobuiltin` keeps LLVM from trading one function for another.
    signature = f"{scalar} @{name}({', '.join([scalar] * arity)})"
    module.declarations[name] = f"declare {signature} nobuiltin nounwind willreturn memory(none)"
    return name


def _over_lanes(module: Module, function: str, dtype: DType, arity: int) -> str:
    """A function that applies a scalar one along arrays, and leaves the results in the first."""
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
