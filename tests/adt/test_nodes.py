import copy
import dataclasses
import pickle

import numpy as np
import pytest
from returns.result import Success

import loopfold as lf
from loopfold.adt import (
    Body,
    Call,
    Const,
    If,
    Load,
    Map,
    OpCall,
    Param,
    Program,
    Step,
    Store,
    Tensor,
    Var,
    fold,
    postorder,
    transform,
)
from loopfold.testing import run_as_python

X, Y = Tensor("x", "i64"), Tensor("y", "i64")


def doublings(seed):
    for _ in range(60):
        seed = OpCall("add", (seed, seed))
    return seed


def chain(seed):
    for _ in range(10_000):
        seed = OpCall("add", (seed, Const(1)))
    return seed


def guarded_chain(seed):
    return OpCall("select", (OpCall("greater", (seed, Const(0))), chain(seed), Const(0)))


def storing(value):
    return Program("f", [Param(X), Param(Y, "out")], [Store(Y, (), value)])


def test_equal_nodes_are_one_object():
    assert OpCall("add", [Var("i"), 1]) is OpCall("add", (Var("i"), Const(1)))
    assert copy.deepcopy(Load(X)) is copy.copy(Load(X)) is Load(X)


def test_constants_compare_by_type_and_bits():
    distinct = [
        Const(0),
        Const(0, "i32"),
        Const(False, "bool"),
        Const(0.0, "f32"),
        Const(-0.0, "f32"),
    ]
    assert len(set(distinct)) == len(distinct)
    assert Const(np.nan, "f32") is Const(float("nan"), "f32")
    assert Const(0.1, "f32").value == float(np.float32(0.1))
    assert Call("sum", [X], [Y], [("axis", 1)]) is not Call("sum", [X], [Y], [("axis", True)])


def test_nodes_are_immutable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Var("i").name = "j"


def test_an_impossible_node_is_not_built():
    with pytest.raises(ValueError, match="not a value of type i64"):
        Const(0.5)
    with pytest.raises(ValueError, match="no operator named 'plus'"):
        OpCall("plus", (1, 2))
    with pytest.raises(ValueError, match="takes 2 operands"):
        OpCall("add", (1,))


def test_nodes_work_in_match():
    match Map(Var("i"), 0, 4, "serial", [Store(Y, (), OpCall("negative", (Var("i"),)))]).body[0]:
        case Store(Tensor(name), (), OpCall("negative", (Var(variable),))):
            assert (name, variable) == ("y", "i")
        case other:
            pytest.fail(f"{other} did not match")


def test_postorder_visits_a_shared_node_once_and_children_first():
    shared = OpCall("negative", (Var("i"),))
    root = OpCall("add", (shared, OpCall("multiply", (shared, 2))))
    assert list(postorder(root)) == [Var("i"), shared, Const(2), root.args[1], root]
    assert list(postorder(root, below=lambda node: ())) == [root]


def test_transform_keeps_what_it_leaves_alone_and_splices_a_body():
    one, two = Store(Y, (), 1), Store(Y, (), 2)
    branch = If(Const(True, "bool"), [one], [two])
    assert transform(branch, lambda node: None) is branch
    doubled = transform(branch, lambda node: Body([one, one]) if node is one else None)
    assert doubled is If(branch.cond, [one, one], [two])


def test_history_is_pickled_but_takes_no_part_in_equality():
    plain = storing(Load(X))
    scheduled = dataclasses.replace(plain, history=(Step("split", ("i", 4)),))
    assert (scheduled, hash(scheduled)) == (plain, hash(plain))
    assert pickle.loads(pickle.dumps(scheduled)).history == scheduled.history


@pytest.mark.parametrize(
    ("build", "result"), [(doublings, 3 * 2**60), (chain, 10_003), (guarded_chain, 10_003)]
)
def test_neither_sharing_nor_depth_is_a_limit(build, result):
    value = build(Load(X))
    program = storing(value)
    assert fold(value, lambda node, depths: 1 + max(depths, default=0)) > 60
    assert transform(value, lambda node: Var("i") if node is Load(X) else None) is build(Var("i"))
    assert pickle.loads(pickle.dumps(program)) == program
    text = str(program)
    assert lf.parse(text) == Success(program)
    assert run_as_python(text, {"x": 3})["y"] == result
