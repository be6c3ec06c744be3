"""The names that C and C++ have already given a meaning."""

from loopfold.adt import DType

KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class compl concept const const_cast consteval constexpr constinit continue co_await
    co_return co_yield decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile wchar_t while xor xor_eq
"""


def math_function(op: str, dtype: DType) -> str:
    """The C library's name for an operator on floats."""
    name = {"absolute": "fabs", "power": "pow"}.get(op) or op.replace("arc", "a")
    return f"{name}f" if dtype is DType.F32 else name
