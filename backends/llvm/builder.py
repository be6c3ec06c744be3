"""Writing LLVM IR as text: values, functions and control flow."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from loopfold.adt import DType
from loopfold.backends.llvm.targets import Target

_TYPES = {dtype: f"i{8 * dtype.itemsize}" for dtype in DType}
_TYPES |= {DType.BOOL: "i1", DType.F16: "half", DType.F32: "float", DType.F64: "double"}
_RARELY = ', !prof !{!"branch_weights", i32 1, i32 2000}'


class Value(NamedTuple):
    """An operand: a scalar if it has one lane, and otherwise a vector."""

    code: str
    dtype: DType
    lanes: int = 1
    constant: float | None = None
    """The value of every lane, where it is known."""

    @property
    def type(self) -> str:
        """Its type in the IR."""
        return type_name(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.code}"


@lru_cache(maxsize=256)
def type_name(dtype: DType, lanes: int = 1) -> str:
    """Such as `float` or `<16 x float>`."""
    return _TYPES[dtype] if lanes == 1 else f"<{lanes} x {_TYPES[dtype]}>"


def suffix(dtype: DType, lanes: int) -> str:
    """How an intrinsic's name spells a type: `f32` or `v16f32`."""
    scalar = dtype.value if dtype.kind == "f" else _TYPES[dtype]
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


def constant(value: float, dtype: DType, lanes: int = 1) -> Value:
    """A number in every lane."""
    if dtype.kind == "f":
        code = f"0x{struct.pack('>d', value).hex()}"
    elif dtype is DType.BOOL:
        code = "true" if value else "false"
    else:
        half = 1 << (8 * dtype.itemsize - 1)
        code = str((int(value) + half) % (2 * half) - half)
    return Value(code if lanes == 1 else f"splat ({_TYPES[dtype]} {code})", dtype, lanes, value)


def constants(values: Sequence[float], dtype: DType) -> Value:
    """One number a lane."""
    return Value(f"<{', '.join(str(constant(v, dtype)) for v in values)}>", dtype, len(values))


class Module:
    """The declarations and definitions of one compilation unit."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.declarations: dict[str, str] = {}
        self.definitions: dict[str, str] = {}

    def text(self) -> str:
        """The whole unit."""
        return "\n\n".join([*self.definitions.values(), "\n".join(self.declarations.values())])


class Function:
    """A function that is being written, one instruction at a time."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.block = "start"
        self._entry: list[str] = []
        self._lines = ["start:"]
        self._shared: dict[tuple[str, str], str] = {}
        self._count = 0

    def name(self, hint: str = "") -> str:
        """A fresh name. Only the ASCII letters and digits of a hint reach the IR."""
        self._count += 1
        stem = "".join(c for c in hint if c.isascii() and (c.isalnum() or c == "_"))
        return f"{stem[:40].lstrip('0123456789') or 'v'}.{self._count}"

    def do(self, instruction: str) -> None:
        """Add an instruction that has no result."""
        self._lines.append(f"  {instruction}")

    def emit(self, instruction: str) -> str:
        """Add an instruction and name its result."""
        self._count += 1
        self._lines.append(f"  %t{self._count} = {instruction}")
        return f"%t{self._count}"

    def value(self, instruction: str, dtype: DType, lanes: int = 1) -> Value:
        """`emit`, for a result that is a number or a vector."""
        return Value(self.emit(instruction), dtype, lanes)

    def at_entry(self, instruction: str) -> None:
        """Add an instruction that runs once, before all others."""
        self._entry.append(f"  {instruction}")

    def local(self, type_: str, hint: str = "", align: int = 8) -> str:
        """The address of some memory in this function's frame."""
        pointer = f"%{self.name(hint)}"
        self.at_entry(f"{pointer} = alloca {type_}, align {align}")
        return pointer

    def shared_local(self, type_: str, role: str) -> str:
        """A `local`, on a cache line, that all who ask for this type and role take turns to use."""
        if (type_, role) not in self._shared:
            self._shared[type_, role] = self.local(type_, role, align=64)
        return self._shared[type_, role]

    def words(self, words: Sequence[str]) -> str:
        """An argument that points at these addresses and numbers, eight bytes each."""
        start = self.local(f"[{len(words)} x i64]", "slots")
        for at, word in enumerate(words):
            self.do(f"store {word}, ptr {self.emit(f'getelementptr i64, ptr {start}, i64 {at}')}")
        return f"ptr {start}"

    def call(self, returns: str, function: str, *arguments: Value | str) -> str:
        """Call a function, which is declared unless the module defines it."""
        if function not in self.module.declarations and function not in self.module.definitions:
            types = (a.type if isinstance(a, Value) else a.rpartition(" ")[0] for a in arguments)
            declaration = f"declare {returns} @{function}({', '.join(types)}) nounwind"
            self.module.declarations[function] = declaration
        instruction = f"call {returns} @{function}({', '.join(map(str, arguments))})"
        if returns == "void":
            self.do(instruction)
            return ""
        return self.emit(instruction)

    def spread(self, value: Value, lanes: int) -> Value:
        """A value with this many lanes, a scalar being copied to each."""
        if value.lanes == lanes:
            return value
        if value.constant is not None:
            return constant(value.constant, value.dtype, lanes)
        vector = type_name(value.dtype, lanes)
        first = self.emit(f"insertelement {vector} poison, {value}, i64 0")
        order = f"<{lanes} x i32> zeroinitializer"
        return self.value(
            f"shufflevector {vector} {first}, {vector} poison, {order}", value.dtype, lanes
        )

    def shuffle(self, a: Value, order: Sequence[int], b: Value | None = None) -> Value:
        """The lanes of `a`, then `b`, that `order` lists."""
        second = b or f"{a.type} zeroinitializer"
        picks = constants(order, DType.I32)
        return self.value(f"shufflevector {a}, {second}, {picks}", a.dtype, len(order))

    def any(self, mask: Value) -> Value:
        """Whether some lane is true."""
        if mask.lanes == 1:
            return mask
        return Value(self.call("i1", f"llvm.vector.reduce.or.v{mask.lanes}i1", mask), DType.BOOL)

    def begin(self, block: str) -> None:
        """Start a block. The one before must have ended in a branch."""
        self._lines.append(f"{block}:")
        self.block = block

    def end_with(self, instruction: str) -> None:
        """Add a jump or a return. What is written next is never reached."""
        self.do(instruction)
        self.begin(self.name("unreachable"))

    @contextmanager
    def when(self, condition: Value, *, rarely: bool = False) -> Iterator[None]:
        """Run what is written inside only if a scalar condition holds."""
        then, after = self.name("then"), self.name("after")
        weights = _RARELY if rarely else ""
        self.do(f"br {condition}, label %{then}, label %{after}{weights}")
        self.begin(then)
        yield
        self._go_on_to(after)

    def value_when(
        self, condition: Value, compute: Callable[[], Value], *, rarely: bool = False
    ) -> Value:
        """A value that is computed only if a scalar condition holds, and is otherwise zero."""
        before = self.block
        with self.when(condition, rarely=rarely):
            value = compute()
            inside = self.block
        choices = f"[{value.code}, %{inside}], [zeroinitializer, %{before}]"
        return self.value(f"phi {value.type} {choices}", value.dtype, value.lanes)

    @contextmanager
    def loop(self, hint: str, start: str, stop: str) -> Iterator[str]:
        """Repeat what is written inside for each i64 of a range that is not empty."""
        counter, before = self.name(hint), self.block
        body, latch, after = (f"{counter}.{part}" for part in ("body", "latch", "after"))
        self._go_on_to(body)
        self.do(f"%{counter} = phi i64 [{start}, %{before}], [%{counter}.next, %{latch}]")
        yield f"%{counter}"
        self._go_on_to(latch)
        self.do(f"%{counter}.next = add nsw i64 %{counter}, 1")
        self.do(f"br {self.less(f'%{counter}.next', stop)}, label %{body}, label %{after}")
        self.begin(after)

    @contextmanager
    def repeating(self) -> Iterator[Callable[[], None]]:
        """What is written inside starts over wherever it calls the function that this gives."""
        self._go_on_to(top := self.name("while"))
        yield lambda: self.end_with(f"br label %{top}")

    @contextmanager
    def strips(self, start: str, stop: str, most: int) -> Iterator[tuple[str, str, str]]:
        """Repeat for the start, stop and length of each part of a range, at most `most` long.

        Most ranges are one strip, whose length is found first so that LLVM can hoist it.
        """

        def length_from(first: str) -> str:
            left = self.emit(f"sub i64 {stop}, {first}")
            return self.call("i64", "llvm.umin.i64", f"i64 {left}", f"i64 {most}")

        strip = self.name("strip")
        body, latch, after = (f"{strip}.{part}" for part in ("body", "latch", "after"))
        first, last, length = (f"%{strip}.{part}" for part in ("first", "last", "length"))
        opening = length_from(start)
        with self.when(self.less(start, stop)):
            before = self.block
            self._go_on_to(body)
            self.do(f"{first} = phi i64 [{start}, %{before}], [{last}, %{latch}]")
            self.do(f"{length} = phi i64 [{opening}, %{before}], [{length}.next, %{latch}]")
            self.do(f"{last} = add nsw i64 {first}, {length}")
            yield first, last, length
            self.do(f"br {self.less(last, stop)}, label %{latch}, label %{after}{_RARELY}")
            self.begin(latch)
            self.do(f"{length}.next = add i64 {length_from(last)}, 0")
            self.do(f"br label %{body}")
            self.begin(after)

    def less(self, a: str, b: str) -> Value:
        """Whether one i64 is less than another."""
        return self.value(f"icmp slt i64 {a}, {b}", DType.BOOL)

    def _go_on_to(self, block: str) -> None:
        self.do(f"br label %{block}")
        self.begin(block)

    def define(self, name: str, header: str) -> None:
        """Put the finished function in the module. `header` is what follows `define`."""
        lines = [f"define {header} nounwind {{", "entry:", *self._entry, "  br label %start"]
        self.module.definitions[name] = "\n".join([*lines, *self._lines, "}"])
