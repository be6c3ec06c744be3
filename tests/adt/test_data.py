import copy
import dataclasses
import pickle
from typing import NamedTuple

import pytest
from pyrsistent import pvector

from loopfold.adt import data, fold, postorder, transform


@data
class Num:
    value: object


@data
class Apply:
    name: str
    operands: tuple = ()
    note: object = dataclasses.field(default=None, kw_only=True)


class Binding(NamedTuple):
    name: str
    value: object


@dataclasses.dataclass
class ByHand:
    """It has no hash, and its `==` recurses."""

    value: object
    parts: tuple = ()

    def children(self):
        return self.parts

    def rebuild(self, children):
        return ByHand(self.value, tuple(children))


def test_one_object_for_each_value_however_it_is_spelled():
    node = Apply("f", (Num(1),))
    assert node is Apply(operands=[Num(value=1)], name="f", note=None)
    assert node is dataclasses.replace(Apply("g", (Num(1),)), name="f")
    assert node is copy.deepcopy(node) is pickle.loads(pickle.dumps(node))
    assert Num(float("nan")) is Num(float("nan"))
    with pytest.raises(dataclasses.FrozenInstanceError):
        node.name = "g"


def test_values_that_are_merely_equal_stay_apart():
    values = [1, 1.0, True, 0.0, -0.0, 0j, -0j, (1,), (1.0,), frozenset([1]), frozenset([True])]
    nodes = [Num(value) for value in values]
    assert [repr(node.value) for node in nodes] == list(map(repr, values))


@pytest.mark.parametrize("sequence", [tuple, pvector])
def test_children_are_the_trees_in_the_fields(sequence):
    def let(a, b, c):
        return Apply("let", sequence([Binding("x", Num(a)), 7, Num(b)]), note=Num(c))

    assert let(1, 2, 3).children() == (Num(1), Num(2), Num(3))
    assert let(1, 2, 3).rebuild([Num(4), Num(5), Num(6)]) is let(4, 5, 6)
    assert pickle.loads(pickle.dumps(let(1, 2, 3))) is let(1, 2, 3)


def test_a_sequence_of_children_may_change_its_length():
    one, two = Num(1), Num(2)
    assert Apply("f", (one,), note=one).rebuild([two, two, one]) is Apply("f", (two, two), note=one)
    assert Apply("f", (one,)).rebuild([]).rebuild([two]) is Apply("f", (two,))
    with pytest.raises(ValueError, match="cannot take 2 children"):
        Num(one).rebuild([one, two])


def test_repr_builds_the_node_again():
    node = Apply("f", (Num(1), Num("1")), note=Num(-0.0))
    assert repr(node) == "Apply('f', (Num(1), Num('1')), note=Num(-0.0))"


def test_mistakes_are_named():
    for value in ([1], {"a": 1}, ({1},)):
        with pytest.raises(TypeError, match=r"Num\.value must be immutable"):
            Num(value)
    with pytest.raises(TypeError, match="missing 1 required"):
        Num()
    with pytest.raises(TypeError, match="rename the field"):
        data(type("Rose", (), {"__annotations__": {"children": tuple}}))


def test_neither_depth_nor_sharing_is_a_limit():
    tree = Num(0)
    for _ in range(3000):
        tree = Apply("add", (tree, tree))
    assert pickle.loads(pickle.dumps(tree)) is tree
    assert len(repr(tree)) < 3000


def test_folds_need_no_hash_and_never_confuse_equal_nodes():
    tree = ByHand("pair", (ByHand(1), ByHand(1.0)))
    assert fold(tree, lambda node, parts: " ".join(parts) or repr(node.value)) == "1 1.0"
    for _ in range(3000):
        tree = ByHand("twice", (tree, tree))
    assert sum(1 for _ in postorder(tree)) == 3003
    assert transform(Num(tree), lambda node: None).value is tree
