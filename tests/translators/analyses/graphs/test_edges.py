from itertools import combinations

import pytest
from hypothesis import given, settings

import loopfold as lf
from loopfold.testing import programs


def program(*lines):
    vectors = ", ".join(f"{name}: InOut[i64[8]]" for name in [*"ABCDEF", "root"])
    return lf.parse("\n ".join([f"def f({vectors}):", *lines])).unwrap()


def loops(*stores):
    return program(*(f"for i in range(8): {store}" for store in stores))


def kinds(graph, first, second):
    return sorted(f"{hazard.kind} {hazard.tensor}" for hazard in graph.edges[first, second])


def test_blocks_come_in_program_order_under_the_names_that_rewrites_take():
    blocks = lf.all_blocks(
        program(
            "root[0] = 1",
            "for i in range(A[0]):",
            " if B[i] > 0: C[i] = 1",
            " else: C[i] = D[i]",
            "call('sort', [C], [E])",
        )
    )
    assert [block.name for block in blocks] == ["root", "C#0", "C#1", "sort()"]
    assert str(blocks[2].statement) == "C[i] = D[i]"
    assert sorted(tensor.name for tensor in blocks[2].reads) == ["A", "B", "D"]
    assert [tensor.name for tensor in blocks[3].writes] == ["E"]


def test_producers_consumers_upstream_and_downstream():
    graph = lf.block_graph(
        loops("C[i] = A[i] + B[i]", "D[i] = A[i] + C[i]", "E[i] = -C[i]", "F[i] = -D[i]")
    )
    assert (graph.producers("D"), graph.consumers("C")) == (["C"], ["D", "E"])
    assert (graph.upstream("D"), graph.downstream("D")) == ({"C"}, {"F"})
    assert (graph.upstream("F"), graph.downstream("F")) == ({"C", "D"}, set())
    assert lf.dfs_topo_walk(graph.successors, graph.sources).unwrap() == ["C", "E", "D", "F"]
    assert lf.dfs_topo_walk(graph.predecessors, graph.sinks).unwrap() == ["E", "F", "D", "C"]


def test_a_reduction_depends_on_its_initial_store():
    graph = lf.block_graph(
        program(
            "for i in range(8): C[i] = A[i] + B[i]",
            "D[0] = 0",
            "for i in range(8): D[0] += C[i]",
            "for i in range(8): E[i] = D[0]",
            "for i in range(8): F[i] = E[i] + A[i]",
        )
    )
    assert (graph.upstream("D#0"), graph.downstream("D#0")) == (set(), {"D#1", "E", "F"})
    assert (graph.producers("D#1"), graph.downstream("D#1")) == (["C", "D#0"], {"E", "F"})


def test_a_writer_that_comes_later_is_no_producer():
    later = loops("B[i] = A[i]", "A[i] = 1")
    assert not lf.block_graph(later).edges
    assert kinds(lf.dependence_graph(later), "B", "A") == ["write-after-read A"]


@pytest.mark.parametrize(
    ("writers", "producers"),
    [
        (["A[0] = 1", "A[1] = 2"], ["A#0", "A#1"]),
        (["A[0] = 1", "A[0] = 2"], ["A#1"]),
        (["A[0] = 1", "for i in range(8): A[i] = 2"], ["A#1"]),
        (["A[0] = 1", "for i in range(1, 8): A[i] = 2"], ["A#0", "A#1"]),
        (["A[0] = 1", "call('sort', [C], [A])"], ["sort()"]),
        (["A[0] = 1", "if C[0] > 0:", " for i in range(8): A[i] = 2"], ["A#0", "A#1"]),
        (["if C[0] > 0: A[0] = 1", "else:", " for i in range(8): A[i] = 2"], ["A#0", "A#1"]),
        (["A[C[0]] = 1", "C[0] = 3", "A[C[0]] = 2"], ["A#0", "A#1"]),
    ],
)
def test_a_writer_is_a_producer_until_it_is_plainly_overwritten(writers, producers):
    assert lf.block_graph(program(*writers, "B[0] = A[0]")).producers("B") == producers


def test_a_rotation_ties_every_pair():
    graph = lf.dependence_graph(loops("A[i] = B[i]", "B[i] = C[i]", "C[i] = A[i]"))
    assert all(graph.reaches(a, b) and not graph.reaches(b, a) for a, b in combinations("ABC", 2))
    assert graph.reaches("B", "B")
    assert kinds(graph, "A", "C") == ["read-after-write A"]
    assert (graph.predecessors["C"], graph.producers("C")) == (["A", "B"], ["A"])


def test_readers_of_one_value_depend_on_it_and_not_on_each_other():
    lines = ["x = empty(i64)", "x[()] = A[0]", *(f"{name}[0] = x[()]" for name in "BCD")]
    graph = lf.dependence_graph(program(*lines))
    assert graph.downstream("x") == {"B", "C", "D"}
    assert not any(graph.reaches(a, b) for a, b in combinations("BCD", 2))
    assert not lf.dependence_graph(loops("A[i] = B[i]", "C[i] = B[i]", "D[i] = B[i]")).edges


@pytest.mark.parametrize(
    "reader", ["if A[0] > 0: B[0] = 1", "for i in range(A[0]): B[0] = 1", "B[A[0]] = 1"]
)
def test_conditions_bounds_and_indices_are_reads(reader):
    graph = lf.dependence_graph(program("A[0] = 1", reader, "A[0] = 2"))
    assert kinds(graph, "A#0", "B") == ["read-after-write A"]
    assert kinds(graph, "B", "A#1") == ["write-after-read A"]
    assert kinds(graph, "A#0", "A#1") == ["write-after-write A"]


@pytest.mark.parametrize("build", [lf.block_graph, lf.dependence_graph])
def test_temporaries_of_one_name_are_different_tensors(build):
    nest = ["for i in range(8):", " T = empty(i64[2])", " T[{1}] = 1", " {0}[i] = T[{1}]"]
    graph = build(program(*(line.format(*use) for use in ("A0", "B1") for line in nest)))
    assert set(graph.edges) == {("T#0", "A"), ("T#1", "B")}


@pytest.mark.parametrize("build", [lf.block_graph, lf.dependence_graph])
def test_a_long_chain_of_updates_has_one_edge_a_step(build):
    graph = build(program(*(f"A[0] += {n}" for n in range(1500))))
    assert len(graph.edges) == len(graph.downstream("A#0")) == 1499


def test_an_unknown_name_is_answered_with_the_choices():
    with pytest.raises(KeyError, match="choose from A#0, A#1"):
        lf.block_graph(program("A[0] = 1", "A[1] = 1", "B[0] = 1")).upstream("A")


@settings(max_examples=25)
@given(programs())
def test_every_hazard_on_a_parameter_is_a_path(p):
    graph, params = lf.dependence_graph(p), {param.tensor for param in p.params}
    for a, b in combinations(lf.all_blocks(p), 2):
        if params & (a.writes & (b.reads | b.writes) | a.reads & b.writes):
            assert graph.reaches(a.name, b.name)
