import textwrap
from random import Random

import pytest
from hypothesis import given, settings
from returns.result import Failure, Success

import loopfold as lf
from loopfold.adt import Alloc, Const, Load, Map, OpCall, Param, Program, Store, Tensor, Var
from loopfold.testing import programs

CLEAN = """\
def scale(A: f32[N], x: f32, C: Out[f32[N]]):
    for i in range(N):
        C[i] = A[i] * x
"""
HEAD = "def f(A: f32[N], K: i8[N], x: f32, C: Out[f32[N]], total: Out[f32]):\n"


def with_body(body):
    return HEAD + textwrap.indent(body, "    ")


def test_builds_the_nodes():
    n, i = Var("N"), Var("i")
    a, x, c = Tensor("A", "f32", (n,)), Tensor("x", "f32"), Tensor("C", "f32", (n,))
    store = Store(c, (i,), OpCall("multiply", (Load(a, (i,)), Load(x))))
    params = [Param(a), Param(x), Param(c, "out")]
    assert lf.parse(CLEAN) == Success(Program("scale", params, [Map(i, 0, n, "serial", [store])]))


@settings(max_examples=40)
@given(programs())
def test_round_trip(program):
    assert lf.parse(str(program)) == Success(program)


@pytest.mark.parametrize(
    "typed",
    [
        "\n" + textwrap.indent(CLEAN, "        ") + "    ",
        "# flush left\n" + textwrap.indent(CLEAN, "\t"),
        CLEAN.replace("    ", "\t"),
        CLEAN.replace("    ", "  ").rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "  # größe\n\n"),
        CLEAN.replace("]]):\n", ']]) -> None:\n    """Scale A.\n\nFlush left."""\n')
        + "    return\n",
        CLEAN.replace("A[i] * x", "(A[i]\n * x)").replace(", x", ",\n  x"),
        'import loopfold as lf\nfrom loopfold.text import *\nN = symbols("N")\n@lf.program\n'
        + CLEAN,
    ],
)
def test_text_as_people_type_it_reads_like_the_clean_one(typed):
    assert lf.parse(typed).unwrap() == lf.parse(CLEAN).unwrap()


def test_names_need_not_be_ascii():
    text = CLEAN.replace("A", "größe").replace("x", "λ").replace("N", "長")
    assert str(lf.parse(text).unwrap()) == text


@pytest.mark.parametrize(
    ("body", "line", "column", "cause"),
    [
        ("C[0] = Ab[0]", 1, 8, "Ab is not defined: did you mean A?"),
        ("C[0] = sqr(x)", 1, 8, "did you mean sqrt?"),
        ("C[0] = np.exp(x)", 1, 8, "without `np.`"),
        ("C[0] = C[0].conjugate()", 1, 8, "has no methods"),
        ("C[0] = exp(x, x)", 1, 8, "exp takes 1 operand, not 2"),
        ("C[0] = floor(1j)", 1, 8, "no floor for complex"),
        ("C[0] = A[0, 1]", 1, 8, "A takes 1 index, not 2"),
        ("C[0] = A[x]", 1, 10, "an index must be an integer, and this is f32"),
        ("C[0] = A[N / 2]", 1, 10, "this is a Python float"),
        ("C[0] = A[N > 2]", 1, 10, "this is a Python bool"),
        ("C[0] = A[-1]", 1, 10, "never negative"),
        ("C[0] = A[1:]", 1, 10, "slices"),
        ("C[0] = A", 1, 8, "A is a tensor"),
        ("C[0] = x & 1", 1, 8, "NumPy has no bitwise_and for float32"),
        ("C[0] = K[0] + 300", 1, 8, "300 does not fit in i8"),
        ("C[0] = 1 / 0", 1, 8, "division by zero"),
        ("C[0] = 9 ** 9 ** 9", 1, 8, "too large"),
        ("C[0] = (-1) ** 0.5", 1, 8, "imaginary part"),
        ("C[0] = 2 ** N", 1, 8, "exponent's sign"),
        ("C[0] = (N > 1 and x > 0) * 0.1", 1, 8, "may give either"),
        ("C[0] = 'text'", 1, 8, "expected a number"),
        ("é = 1; C[0] = é + ü", 1, 19, "ü is not defined"),
        ("C[0] = (1 +", 1, 8, "never closed"),
        ("C[0] = 1 \N{MINUS SIGN} x", 1, 10, "invalid character"),
        ("C[0] = \0", 1, 8, "invalid character U+0000"),
        ("A[0] = 1", 1, 1, "A is read-only"),
        ("x = 1", 1, 1, "x is read-only"),
        ("total = x", 1, 1, "total[()]"),
        ("N = 3", 1, 1, "N is a size"),
        ("inf = 3", 1, 1, "reserved"),
        ("a, b = 1, 2", 1, 1, "one name"),
        ("while x: pass\nelse: pass", 2, 7, "no `else`"),
        ("while x: s = x\nC[0] = s", 2, 8, "s may not have a value yet"),
        ("_0 = C[0]\nwhile _0 < 1: C[0] += 1", 2, 7, "has been written since"),
        ("return x", 1, 1, "Out[...]"),
        ("import os", 1, 1, "(Import)"),
        ("pass\nassert N > 0", 2, 1, "before every other statement"),
        ("assert x > 0", 1, 8, "cannot read x"),
        ("exp = x\nC[0] = exp(x)", 2, 8, "write ops.exp"),
        ("T = empty(f24[N])", 1, 11, "f24 is not an element type"),
        ("T = empty(f32[M])", 1, 15, "M is not defined"),
        ("T = empty(f32[K[0]])", 1, 15, "cannot read K"),
        ('T = empty(f32, "disk")', 1, 5, '"stack"'),
        ("A = empty(f32)", 1, 1, "A is already a tensor"),
        ("if x:\n    T = empty(f32)\nT[()] = 1", 3, 1, "a block that has ended"),
        ('call("sort", [C], [A])', 1, 1, "A is read-only"),
        ("for i in A: pass", 1, 10, "a loop runs over range"),
        ("for i in range(0, N, N): pass", 1, 22, "a step is a constant"),
        ("for i in range(x): pass", 1, 16, "a loop bound must be an integer"),
        ("for i in range(N): pass\nC[i] = 0", 2, 3, "i was a loop variable"),
        ("for i in range(N):\n    for i in range(2): pass", 2, 9, "already a loop variable"),
        ("for i in range(N):\n    i += 1", 2, 5, "cannot be assigned"),
        ("for i in range(N):\n    s = A[i]\nC[0] = s", 3, 8, "s may not have a value yet"),
        ("t = K[0]\nt = t * x", 2, 1, "t is f32 here and i8 elsewhere"),
        ("m = 0.1\nif x:\n    m = x\nC[0] = m * K[0]", 4, 1, "m may still be a Python number"),
        ("_0 = C[0]\nC[0] = 1\nC[1] = _0", 3, 8, "has been written since"),
        ("_0 = C[0]\nfor i in range(N):\n    C[i] = _0 + 1", 3, 12, "has been written since"),
        ("_0 = lazy(lambda: x)\nC[0] = _0", 2, 8, "write _0()"),
    ],
)
@pytest.mark.parametrize("margin", ["", "\t"])
def test_a_mistake_is_refused_with_its_place_and_cause(body, line, column, cause, margin):
    refusal = lf.parse(textwrap.indent(with_body(body), margin)).failure()
    assert cause in refusal.reason
    assert (refusal.line, refusal.column) == (line + 1, column + 4 + len(margin))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "defines no function"),
        (b"def f(): pass", "as a str, not bytes"),
        (CLEAN + CLEAN, "this is a second"),
        ("TILE = 4\n" + CLEAN, "outside it"),
        ("@jit\n" + CLEAN, "no decorator"),
        ("def f(A): pass", "A needs a type"),
        ("def f(*A: f32): pass", "fixed list"),
        ("def f(x: f32 = 1): pass", "no default"),
        ("def f(x: f32, x: f32): pass", "x is already a tensor"),
        ("def f(N: i64, A: f32[N]): pass", "N is already a size"),
        ("def f(A: f32[-1]): pass", "never negative"),
        ("def f(A: Strided[f32[N, M], 1]): pass", "needs 2 strides"),
        ("def f(x: f32) -> f32: pass", "returns nothing"),
        (CLEAN + "#" * 2**20, "over 1 MB"),
        (with_body("C[0] = " + "-" * 100_000 + "x"), "nested too deeply"),
        (with_body("C[0] = " + "x + " * 100_000 + "x"), "nested too deeply"),
        (with_body("C[0] = " + "(" * 1000 + "x" + ")" * 1000), "nested parentheses"),
        (with_body("if x: pass\n" + "elif x: pass\n" * 300), "may nest 128 deep"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_text_that_is_no_program_is_refused(text, cause):
    assert cause in lf.parse(text).failure().reason


def nest(depth):
    loops = "".join(f"{' ' * n}for v{n} in range(1):\n" for n in range(depth))
    return with_body(f"s = 0.0\n{loops}{' ' * depth}s += x\ntotal[()] = s")


def test_loops_go_64_deep():
    program = lf.parse(nest(64)).unwrap()
    assert lf.parse(str(program)) == Success(program)
    for depth in (65, 500):
        assert "64 deep" in lf.parse(nest(depth)).failure().reason


def test_the_text_is_never_executed(tmp_path):
    witness = tmp_path / "ran"
    attack = f"open({str(witness)!r}, 'w')"
    for text in (f"{attack}\n{CLEAN}", f"def f(A: f32[{attack}]): pass", with_body(attack)):
        assert isinstance(lf.parse(text), Failure)
    assert not witness.exists()


def test_a_local_lives_in_the_innermost_block_that_holds_its_values():
    loop = "for i in parallel(N):\n    s = 0.0\n    s += A[i]\n    C[i] = s\n"
    first, second = lf.parse(with_body(loop * 2)).unwrap().body
    assert first.body[0] is second.body[0] is Alloc(Tensor("s", "f32"))


def test_a_sum_of_guarded_terms_stays_a_sum():
    program = lf.parse(with_body("total[()] += x if N > 1 else 0.0")).unwrap()
    assert "total[()] += x if N > 1 else f32(0.0)" in str(program)


def test_an_assumption_can_show_that_a_loop_assigns_a_local():
    body = "assert N >= 1\nfor i in range(N):\n    last = A[i]\ntotal[()] = last"
    assert lf.parse(with_body(body)).unwrap().body[0] is Alloc(Tensor("last", "f32"))


def test_a_step_becomes_a_count_of_trips():
    (loop,) = lf.parse(with_body("for i in range(9, 0, -4): C[i] = 0")).unwrap().body
    assert (loop.start, loop.stop, str(loop.body[0])) == (Const(0), Const(3), "C[9 - 4 * i] = 0.0")


def mutated(text, random):
    words = (
        text.replace("[", " [ ")
        .replace("]", " ] ")
        .replace("(", " ( ")
        .replace(")", " ) ")
        .split(" ")
    )
    places = [place for place, word in enumerate(words) if word.strip()]
    words[random.choice(places)] = random.choice(
        [words[random.choice(places)], "", "1e400", "s", "-1"]
    )
    return " ".join(words)


def test_a_damaged_text_gives_a_program_or_a_located_refusal():
    text = with_body(
        "s = 0.0\nT = empty(f32[N + 1])\nfor i in range(1, N, 2):\n    _0 = A[i] - s\n"
        "    if K[i] < 3 and i > 0:\n        s += _0 if x else x\n    T[i] = where(x, s, A[i])\n"
        'call("sort", [A], [C], axis=0)'
    )
    results = [lf.parse(mutated(text, Random(seed))) for seed in range(400)]
    refusals = [result.failure() for result in results if isinstance(result, Failure)]
    assert 0 < len(refusals) < len(results)
    assert all(refusal.line and refusal.column for refusal in refusals)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ("n: int", "follows a `*`"),
        ("*, x: f32", "only integers"),
        ("*, n: int = 3", "no default"),
        ("n: f32, *, n: int", "already an integer parameter"),
    ],
)
def test_a_mistaken_integer_parameter_is_refused(parameters, cause):
    assert cause in lf.parse(f"def f({parameters}): pass").failure().reason
