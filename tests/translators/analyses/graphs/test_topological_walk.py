import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyrsistent import pmap

import loopfold as lf


def graph(edges):
    successors = {}
    for first, second in edges.split():
        successors.setdefault(int(first), []).append(int(second))
    return pmap(successors)


def walked(edges, starts):
    return list(lf.dfs_topo_walk(graph(edges), starts).unwrap())


def test_a_node_waits_for_all_its_predecessors():
    assert walked("01 23 13 03 34", [0, 2]) == [0, 1, 2, 3, 4]


def test_each_start_is_drained_in_turn_and_the_last_ready_goes_first():
    assert walked("01 02 23 45", [0, 4]) == [0, 2, 3, 1, 4, 5]


def test_a_start_with_a_predecessor_comes_after_it():
    assert walked("01 12", [1, 0, 0]) == [0, 1, 2]


def test_repeated_edges_and_lone_starts():
    assert walked("01 01", [7, 0]) == [7, 0, 1]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("01 12 23 31 34", "a cycle: 1 -> 2 -> 3 -> 1"),
        ("00", "a cycle: 0 -> 0"),
        ("01 23 32", "a cycle: 2 -> 3 -> 2"),
        ("01 21", "2 has no predecessor and is not among the starts"),
    ],
)
def test_nothing_is_dropped_in_silence(edges, message):
    assert message in str(lf.dfs_topo_walk(graph(edges), [0]).failure())


def test_a_long_chain():
    order = lf.dfs_topo_walk({n: [n + 1] for n in range(20_000)}, [0]).unwrap()
    assert list(order) == list(range(20_001))


@given(st.sets(st.tuples(st.integers(0, 9), st.integers(0, 9))), st.permutations(range(10)))
def test_any_acyclic_graph_comes_out_whole_and_in_order(pairs, starts):
    edges = [(a, b) for a, b in pairs if a < b]
    successors = {node: [b for a, b in edges if a == node] for node in range(10)}
    order = list(lf.dfs_topo_walk(successors, starts).unwrap())
    assert sorted(order) == list(range(10))
    assert all(order.index(a) < order.index(b) for a, b in edges)
