"""What each picture says, that its markup is sound, and that names stay text."""

import pickle
import re
from base64 import b64decode
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import combinations
from random import Random
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from returns.result import Failure, Success

import loopfold as lf
from loopfold import display
from loopfold.adt import Const, Expr, Load, Map, OpCall, Param, Store, Tensor, Touch, Var, Witness
from loopfold.adt.interning import data
from loopfold.display.notebook import show_in_ipython
from loopfold.testing import random_program

SVG = "{http://www.w3.org/2000/svg}"
SKEWED = lf.parse("""
def skewed(A: InOut[i64[N, N]]):
    for i in range(1, N):
        for j in range(N - 1):
            A[i, j] = A[i - 1, j + 1] + 1
""").unwrap()
CENTRE = lf.parse("""
def centre(A: InOut[f32[N]], C: Out[f32[N]]):
    assert N >= 1
    S = empty(f32)
    S[()] = 0.0
    for i in range(N):
        if i < 1:
            pass
        elif i < 2:
            C[i] = 0.0
        else:
            S[()] += exp(A[i] * 2.0) * exp(A[i] * 2.0)
    for j in range(N):
        C[j] = A[j] - S[()]
    A[0] = 0.0
""").unwrap()


class Page(HTMLParser):
    """What a viewer that drops every style is left with."""

    def __init__(self, picture):
        super().__init__()
        self.text, self.tags, self.drawings, self._open = "", [], [], []
        self.feed(picture._repr_html_())
        assert not self._open
        assert set(self.tags) <= {"div", "pre", "span", "img", "details", "summary", "code"}

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert set(dict(attributes)) <= {"style", "class", "src", "alt", "name", "open"}
        if tag == "img":
            source = dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,")
            self.drawings.append(ElementTree.fromstring(b64decode(source)))
        else:
            self._open.append(tag)

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        self.text += data


def cell_of(drawing, sign):
    """The labels of the row and the column in which a sign is drawn."""
    texts = [(t.text, float(t.get("x")), float(t.get("y"))) for t in drawing.iter(f"{SVG}text")]
    _, x, y = next(t for t in texts if t[0] == sign)
    lined_up = (name for name, tx, ty in texts if abs(tx - x) < 2 or abs(ty - y) < 2)
    return [name for name in lined_up if name and "=" in name]


def test_code_is_the_text_form_with_or_without_colour():
    picture = display.code(Success(CENTRE))
    assert str(picture) + "\n" == Page(picture).text == str(CENTRE)
    assert re.search(r"color:[^>]+>for<", picture.html)
    assert pickle.loads(pickle.dumps(picture)) == picture


@pytest.mark.parametrize("backend", ["llvm", "cuda"])
def test_generated_code_keeps_every_line(backend):
    source = lf.build(SKEWED, backend).unwrap().source
    assert Page(display.code(source, backend)).text.rstrip() == source.rstrip()


def test_a_tree_draws_a_shared_node_once_and_stops_on_a_deep_one():
    x = Var("i")
    for depth in range(10_000):
        x = OpCall("add", (x, x))
        if depth == 59:
            assert len(str(display.tree(x)).splitlines()) == 121
    assert str(display.tree(x)).endswith("cut short at 400 lines")


def test_any_tree_is_drawn():
    @data
    class Num:
        value: int

    @data
    class Apply:
        sign: str
        operands: tuple

    @dataclass
    class ByHand:  # It has no hash.
        label: str
        parts: list

        def children(self):
            return tuple(self.parts)

        def rebuild(self, children):
            return ByHand(self.label, children)

    total = Apply("+", (Num(1), Num(2)))
    assert str(display.tree(Success(ByHand("<top>", [total, total])))).splitlines() == [
        "ByHand <top>",
        "├─ Apply + #1",
        "│  ├─ Num 1",
        "│  └─ Num 2",
        "└─ Apply + #1 again",
    ]


def test_a_tree_names_the_branches():
    lines = [line.lstrip("│├└─ ") for line in str(display.tree(CENTRE)).splitlines()]
    assert {"then: Store C", "otherwise: If", "otherwise: Store S", "Alloc S: f32"} <= set(lines)


@pytest.mark.parametrize("seed", range(8))
def test_a_diff_holds_both_programs(seed):
    before = random_program(Random(seed))
    after = lf.auto_schedule("llvm")(before).unwrap()
    lines = str(display.diff(before, after)).removesuffix("\nNothing changed.").splitlines()
    if after != before:
        assert [line[2:] for line in lines if line[0] != "-"] == str(after).splitlines()
        kept = [line[2:].strip() for line in lines if line[0] != "+"]
        assert kept == [line.strip() for line in str(before).splitlines()]


def test_a_diff_shows_a_line_that_moved_in_no_change_and_a_refusal():
    moved = lf.parse(str(SKEWED).replace("            A", "            if j < i: A"))
    assert str(display.diff(SKEWED, moved)).splitlines()[-1].startswith(">  ")
    assert str(display.diff(SKEWED, SKEWED)).endswith("Nothing changed.")
    assert str(display.diff(SKEWED, lf.parallel("i"))).startswith("Refused: parallel('i')")


@lf.rule
def drop_increment(node: Expr):
    match node:
        case OpCall("add", (Load() as x, Const(1))):
            return x


def test_a_history_has_a_page_for_each_later_step():
    start = lf.split("j", 2)(SKEWED).unwrap()
    picture = display.history(
        start, lf.seq(lf.unroll("j_i"), drop_increment), {"N": 4}, [drop_increment]
    )
    titles = re.findall(r"^(\S.*): 9 loads, 9 stores, 0 temporary bytes$", str(picture), re.M)
    assert titles == ["start", "1. unroll('j_i')", "2. drop_increment(), not proved"]
    assert Page(picture).tags.count("details") == 3


def test_a_history_that_cannot_be_replayed_is_refused():
    with pytest.raises(lf.Refused, match="pass it in rules="):
        display.history(SKEWED, drop_increment)
    with pytest.raises(lf.Refused, match="does not continue"):
        display.history(lf.split("j", 2)(SKEWED), SKEWED)
    with pytest.raises(lf.Refused, match="do not make it from the first"):
        display.history(SKEWED, CENTRE)


def test_a_history_outlives_figures_that_cannot_be_counted():
    p = lf.parse("def f(n: i64, A: InOut[f32]):\n  for i in range(n): A[()] += 1.0")
    assert "start: not counted: the iterations depend on the data in n" in str(
        display.history(p, p)
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_graph_draws_each_block_apart_and_each_edge(seed):
    graph = lf.dependence_graph(random_program(Random(seed), max_stages=6))
    (drawing,) = Page(display.graph(graph)).drawings
    boxes = [[float(r.get(k)) for k in ("x", "y", "width")] for r in drawing.iter(f"{SVG}rect")]
    assert len(boxes) == len(graph.names)
    assert all(x >= 0 and x + width <= float(drawing.get("width")) for x, _, width in boxes)
    for (x, y, width), (other_x, other_y, _) in combinations(sorted(boxes), 2):
        assert y != other_y or x + width < other_x
    top = {name: y for name, (_, y, _) in zip(graph.names, boxes, strict=True)}
    assert all(top[a] < top[b] for a, b in graph.edges)
    assert sum(p.get("fill") == "none" for p in drawing.iter(f"{SVG}path")) == len(graph.edges)


def test_a_refusal_marks_its_statements_past_lines_that_are_none():
    picture = display.refusal(lf.merge_loops("i", "j")(CENTRE), CENTRE)
    marked = [line.split() for line in str(picture).splitlines() if re.match(r"1|  2", line)]
    assert [words[:2] for words in marked] == [["1", "S[()]"], ["2", "C[j]"]]
    assert "_0 = " in Page(picture).text


def test_a_witness_is_drawn_at_its_iterations():
    iterations, _ = Page(display.refusal(lf.reorder("j", "i")(SKEWED))).drawings
    assert (cell_of(iterations, "1"), cell_of(iterations, "2")) == (["i=1", "j=1"], ["i=2", "j=0"])


def test_a_far_witness_is_drawn_small():
    far = lf.parse("def f(A: InOut[i8[N + 9000]]):\n  for i in range(N): A[i + 9000] = A[i]")
    iterations, _ = Page(display.refusal(far.bind(lf.parallel("i")))).drawings
    assert cell_of(iterations, "2")[-1] == "i=9000" and float(iterations.get("width")) < 300


def test_a_witness_from_another_program_is_still_listed():
    refusal = lf.reorder("j", "i")(SKEWED)
    assert display.refusal(refusal, CENTRE) == display.refusal(refusal)


def test_names_stay_text():
    name = "<b x='1'>&\"</svg>"
    tensor = Tensor(name, "f32", (2,))
    store = Store(tensor, (Var(name),), Load(tensor, (0,)))
    program = lf.Program(
        name, [Param(tensor, "inout")], [Map(Var(name), 0, 2, "serial", [store])] * 2
    )
    touch = Touch(store, True, ((name, 1),))
    refusal = lf.Refusal(reason=name, step=name, witness=Witness(name, (0,), touch, touch))
    pictures = [display.code(program), display.tree(program), display.diff(SKEWED, program)]
    pictures += [display.refusal(refusal, program), display.row(pictures[0], titles=[name])]
    assert all(name in Page(picture).text for picture in pictures)
    assert f"{name}#0" in Page(display.graph(program)).drawings[0].itertext()


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: display.code(3), TypeError, "int has no text form"),
        (lambda: display.tree("text"), TypeError, "not str"),
        (lambda: display.graph(lf.parse("def")), lf.Refused, "parse"),
        (lambda: display.diff(SKEWED, lf.simplify), TypeError, "call it first"),
        (lambda: display.refusal(Success(SKEWED)), ValueError, "succeeded"),
        (lambda: display.row(SKEWED), TypeError, "not Program"),
        (lambda: display.row(display.code("a"), titles=["a", "b"]), ValueError, "one for each"),
        (lambda: display.costs(SKEWED, {"n": 3}), lf.Refused, "no size 'n'; it has N"),
        (lambda: display.costs(SKEWED, {"N": 2.5}), TypeError, "must be an integer"),
        (lambda: display.costs(CENTRE, {"N": 0}), lf.Refused, "needs N >= 1, but N=0"),
        (lambda: display.order(SKEWED, {"N": 40}), lf.Refused, "1,600 elements"),
        (lambda: display.order(SKEWED, tensor="B"), lf.Refused, "choose from A"),
    ],
)
def test_bad_input_is_named(draw, error, message):
    with pytest.raises(error, match=message):
        draw()


def test_ipython_draws_our_values_and_leaves_others(monkeypatch):
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    monkeypatch.setattr("IPython.get_ipython", lambda: SimpleNamespace(display_formatter=formatter))
    show_in_ipython()

    def html(value):
        return formatter.format(value)[0].get("text/html")

    refused = lf.parallel("i")(SKEWED)
    assert html(SKEWED) == html(Success(SKEWED)) == display.code(SKEWED).html
    assert html(refused) == html(refused.failure()) == display.refusal(refused).html
    assert html(lf.block_graph(CENTRE)) == display.graph(lf.block_graph(CENTRE)).html
    assert html(Success(1)) is html(Failure("no")) is None
