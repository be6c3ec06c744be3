"""The device functions that generated code calls. A source holds only those that it uses."""

import re
from collections.abc import Mapping

TYPES = """\
using i8 = signed char; using u8 = unsigned char;
using i16 = short;      using u16 = unsigned short;
using i32 = int;        using u32 = unsigned;           using f32 = float;
using i64 = long long;  using u64 = unsigned long long; using f64 = double;
"""

UNALIGNED = "LOOPFOLD_UNALIGNED"
"""The macro that is defined where some array does not start on a multiple of 16 bytes."""


def _function(signature: str, *lines: str, template: str = "class T") -> str:
    head = f"template <{template}> __device__ inline {signature} {{"
    if len(lines) == 1 and len(head) + len(lines[0]) < 110:
        return f"{head} {lines[0]} }}"
    return "\n".join([head, *(f"  {line}" for line in lines), "}"])


_EXCHANGE = "int COUNT, class T, class Op"

# Each comes after those that it calls. Integers wrap, and no operand can trap.
_FUNCTIONS: Mapping[str, str] = {
    "inf": _function("T inf()", "return T(__int_as_float(0x7f800000));"),
    "nan": _function("T nan()", "return T(__int_as_float(0x7fc00000));"),
    "add": _function("T add(T a, T b)", "return T(u64(a) + u64(b));"),
    "subtract": _function("T subtract(T a, T b)", "return T(u64(a) - u64(b));"),
    "multiply": _function("T multiply(T a, T b)", "return T(u64(a) * u64(b));"),
    "negative": _function("T negative(T a)", "return T(0 - u64(a));"),
    "absolute": _function("T absolute(T a)", "return a > T(0) ? a : lf::negative<T>(a);"),
    "maximum": _function("T maximum(T a, T b)", "return a > b || a != a ? a : b;"),
    "minimum": _function("T minimum(T a, T b)", "return a < b || a != a ? a : b;"),
    "is_negative": _function("bool is_negative(T a)", "return a != T(0) && !(a > T(0));"),
    "fmod": _function(
        "T fmod(T a, T b)",
        "return b == T(0) || (lf::is_negative<T>(b) && b == T(-1)) ? T(0) : T(a % b);",
    ),
    "remainder": _function(
        "T remainder(T a, T b)",
        "const T left = lf::fmod<T>(a, b);",
        "return left && lf::is_negative<T>(left) != lf::is_negative<T>(b) ? T(left + b) : left;",
    ),
    "floor_divide": _function(
        "T floor_divide(T a, T b)",
        "if (b == T(0)) return T(0);",
        "if (lf::is_negative<T>(b) && b == T(-1)) return lf::negative<T>(a);",
        "return T(a / b - (a % b != 0 && lf::is_negative<T>(a) != lf::is_negative<T>(b)));",
    ),
    "power": _function(
        "T power(T base, T exponent)",
        "u64 result = 1, square = u64(base);",
        "for (u64 left = u64(exponent); left; left >>= 1, square *= square)",
        "  if (left & 1) result *= square;",
        "return T(result);",
    ),
    "left_shift": _function(
        "T left_shift(T a, T count)",
        "return u64(count) < 8 * sizeof(T) ? T(u64(a) << count) : T(0);",
    ),
    "right_shift": _function(
        "T right_shift(T a, T count)",
        "return u64(count) < 8 * sizeof(T) ? T(a >> count) : T(-i64(lf::is_negative<T>(a)));",
    ),
    "copy": "\n".join(
        [
            "template <int N, class T>",
            "struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack { T items[N]; };",
            _function(
                "void copy(T* to, const T* from)",
                f"#ifdef {UNALIGNED}",
                "for (int i = 0; i < N; ++i) to[i] = from[i];",
                "#else",
                "*reinterpret_cast<Pack<N, T>*>(to) = *reinterpret_cast<const Pack<N, T>*>(from);",
                "#endif",
                template="int N, class T",
            ),
        ]
    ),
    "thread": "__device__ inline int thread() {\n"
    "  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;\n}",
    "block": "__device__ inline i64 block() {\n"
    "  return (i64(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;\n}",
    "lanes": "// The mask of the COUNT neighbouring lanes that this one is among.\n"
    + _function(
        "u32 lanes()",
        "return u32((1ULL << COUNT) - 1) << (lf::thread() & 31 & ~(COUNT - 1));",
        template="int COUNT",
    ),
    "warp_total": _function(
        "T warp_total(T value, Op op)",
        "const u32 mask = lf::lanes<COUNT>();",
        "for (int step = COUNT / 2; step; step /= 2)",
        "  value = op(value, T(__shfl_xor_sync(mask, +value, step, COUNT)));",
        "return T(__shfl_sync(mask, +value, 0, COUNT));  // The same bits in every lane.",
        template=_EXCHANGE,
    ),
    "row_total": "// Across threadIdx.x, where that is COUNT / 32 whole warps.\n"
    + _function(
        "T row_total(T value, u64* exchange, Op op)",
        "T* slots = reinterpret_cast<T*>(exchange) + lf::thread() / COUNT * (COUNT / 32);",
        "value = lf::warp_total<32>(value, op);",
        "if (threadIdx.x % 32 == 0) slots[threadIdx.x / 32] = value;",
        "__syncthreads();",
        "value = slots[0];",
        "for (int warp = 1; warp < COUNT / 32; ++warp) value = op(value, slots[warp]);",
        "__syncthreads();",
        "return value;",
        template=_EXCHANGE,
    ),
    "axis_total": "// Across any axis, whose threads are STRIDE apart, by way of `leader`.\n"
    + _function(
        "T axis_total(T value, u64* exchange, int leader, Op op)",
        "T* slots = reinterpret_cast<T*>(exchange);",
        "const int me = lf::thread(), place = me / STRIDE % COUNT;",
        "slots[me] = value;",
        "__syncthreads();",
        "for (int left = COUNT; left > 1; left = (left + 1) / 2) {",
        "  if (place < left / 2) slots[me] = op(slots[me], slots[me + (left + 1) / 2 * STRIDE]);",
        "  __syncthreads();",
        "}",
        "value = slots[leader];",
        "__syncthreads();",
        "return value;",
        template="int COUNT, int STRIDE, class T, class Op",
    ),
}


def prelude_for(code: str) -> str:
    """The types, and each function that some code needs."""
    needed, definitions = set(re.findall(r"lf::(\w+)", code)), list[str]()
    for name, definition in reversed(list(_FUNCTIONS.items())):
        if name in needed:
            needed.update(re.findall(r"lf::(\w+)", definition))
            definitions.insert(0, definition)
    return "\n".join([TYPES, "namespace lf {", *definitions, "}\n"]) if definitions else TYPES
