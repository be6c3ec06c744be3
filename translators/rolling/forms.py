"""A statement as a template with holes, and the tensors and numbers that fill them.

Two steps of a loop have the same templates, whatever their offsets, extents and constants.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from loopfold.adt import Call, Const, DType, Expr, Load, OpCall, Store, Tensor, Var, fold, postorder
from loopfold.adt.index import ONE, add, from_terms, terms
from loopfold.adt.tree import with_children
from loopfold.translators.analyses.variables import loads_in


class Form(NamedTuple):
    """A node taken apart."""

    template: Any
    tensors: tuple[Tensor, ...]
    offsets: tuple[int, ...]
    """The constant term of each index, bound and size."""
    values: tuple[Const, ...]
    """The constants of the arithmetic."""


def _offset_hole(number: int) -> Var:
    return Var(f"?{number}")


def _value_hole(number: int, dtype: DType) -> Load:
    return Load(Tensor(f"?{number}", dtype))


def _tensor_hole(number: int, dtype: DType) -> Tensor:
    return Tensor(f"?t{number}", dtype)


def _is_index(child: Any, parent: Any) -> bool:
    if not (isinstance(child, Expr) and child.dtype is DType.I64) or loads_in(child):
        return False
    return not (isinstance(child, Const) and isinstance(parent, OpCall) and loads_in(parent))


def _parts(node: Any) -> Iterator[Any]:
    for child in node.children():
        if _is_index(child, node):
            yield from (part for part in terms(child) if part is not ONE)
        elif not isinstance(child, Const):
            yield child


def form_of(root: Any) -> Form:
    """Take apart a statement that holds no Alloc, or a Load."""
    tensors: dict[Tensor, Tensor] = {}
    offsets, values, templates = list[int](), list[Const](), dict[Any, Any]()

    def with_holes(child: Any, parent: Any) -> Any:
        if _is_index(child, parent):
            parts = terms(child)
            offsets.append(parts.get(ONE, 0))
            varying = from_terms({templates[p]: f for p, f in parts.items() if p is not ONE})
            return OpCall("add", (varying, _offset_hole(len(offsets) - 1)))
        if isinstance(child, Const):
            values.append(child)
            return _value_hole(len(values) - 1, child.dtype)
        return templates[child]

    for node in postorder(root, below=lambda node: list(_parts(node))):
        for tensor in _tensors_of(node):
            tensors.setdefault(tensor, _tensor_hole(len(tensors), tensor.dtype))
        children = [with_holes(child, node) for child in node.children()]
        templates[node] = _with_tensors(with_children(node, children), tensors)
    return Form(templates[root], tuple(tensors), tuple(offsets), tuple(values))


def filled(
    template: Any, tensors: Sequence[Tensor], offsets: Sequence[Expr], values: Sequence[Expr]
) -> Any:
    """Put a template together again."""
    named = {_tensor_hole(number, t.dtype): t for number, t in enumerate(tensors)}
    added = {_offset_hole(number): offset for number, offset in enumerate(offsets)}
    given = {_value_hole(number, value.dtype): value for number, value in enumerate(values)}

    def fill(node: Any, children: list[Any]) -> Any:
        match node:
            case Load() if node in given:
                return given[node]
            case OpCall("add", (_, Var() as hole)) if hole in added:
                return add(children[0], added[hole])
        return _with_tensors(with_children(node, children), named)

    return fold(template, fill)


def _tensors_of(node: Any) -> tuple[Tensor, ...]:
    match node:
        case Load(tensor) | Store(tensor):
            return (tensor,)
        case Call(_, inputs, outputs):
            return (*inputs, *outputs)
    return ()


def _with_tensors(node: Any, new: Mapping[Tensor, Tensor]) -> Any:
    match node:
        case Load(tensor, indices):
            return Load(new[tensor], indices)
        case Store(tensor, indices, value):
            return Store(new[tensor], indices, value)
        case Call(function, inputs, outputs, attrs):
            ins, outs = (tuple(new[t] for t in group) for group in (inputs, outputs))
            return Call(function, ins, outs, attrs)
    return node
