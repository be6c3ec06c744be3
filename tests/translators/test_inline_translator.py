"""The translator on families of nodes that have nothing to do with loop programs."""

from collections import defaultdict
from dataclasses import dataclass
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import loopfold as lf
from loopfold.adt import data, fold


@dataclass
class Toy:
    """A `name`, a `pair`, `set NAME`, a `block`, or a `twice` block that runs two times."""

    kind: str
    name: str = ""
    parts: tuple = ()

    def children(self):
        return self.parts

    def rebuild(self, children):
        return Toy(self.kind, self.name, tuple(children))


def toy_view(node):
    match node:
        case Toy("block" | "twice"):
            return lf.Sequential()
        case Toy("set", name):
            return lf.Stores(lf.Place(name))
        case Toy("name", name):
            return lf.Loads(lf.Place(name))
    return None


def translate(tree, outputs, view=toy_view):
    return lf.InlineTranslator(view, set(outputs))(tree).unwrap()


def toy(statements, kind="block"):
    """`"c=ab"` sets c to the pair of a and b, and a list is a block that runs twice."""

    def statement(text):
        if isinstance(text, list):
            return toy(text, "twice")
        target, operands = text.split("=")
        names = operands.split() if " " in operands else operands
        return Toy("set", target, (Toy("pair", parts=tuple(Toy("name", n) for n in names)),))

    return Toy(kind, parts=tuple(map(statement, statements)))


def shown(node):
    forms = {"name": "{1}", "pair": "({0})", "set": "{1}={0}", "block": "{0}", "twice": "[{0}]"}
    return fold(node, lambda n, parts: forms[n.kind].format(" ".join(parts), n.name))


def run(node, memory):
    if node.kind == "set":
        memory[node.name] = fold(
            node.parts[0], lambda n, parts: hash(tuple(parts)) if parts else memory[n.name]
        )
    else:
        for part in node.parts * (2 if node.kind == "twice" else 1):
            run(part, memory)
    return memory


def translated(*statements, outputs=""):
    return shown(translate(toy(statements), outputs))


def test_a_diamond_becomes_one_store():
    assert translated("c=ab", "d=ce", "f=dc") == "f=(((a b) e) (a b))"


def test_an_output_is_still_written():
    assert translated("t=a", "u=t", outputs="t") == "t=(a) u=(t)"


def test_what_another_run_reads_stays():
    assert translated("t=a", "u=t", ["v=t"]) == "t=(a) u=(t) [v=(t)]"
    assert translated(["t=a", "u=t"], "v=t") == "[t=(a) u=(t)] v=(t)"
    assert translated(["v=t", "t=a", "u=t"]) == "[v=(t) t=(a) u=(t)]"


def test_a_value_does_not_pass_a_write_to_its_operand():
    assert translated("t=a", "a=b", "u=t", outputs="a") == "t=(a) a=(b) u=(t)"
    assert translated("s=a", "t=s", "a=b", "u=t", outputs="a") == "t=((a)) a=(b) u=(t)"
    assert translated("t=a", "a=t", outputs="a") == "a=((a))"


def test_an_accumulator_stays():
    assert translated(["s=sx", "u=s"]) == "[s=(s x) u=(s)]"


def test_a_reader_gets_the_last_of_two_writers():
    assert translated("t=a", "t=b", "u=t") == "t=(a) u=((b))"
    assert translated("t=a", "t=tb", "u=t") == "u=(((a) b))"


def test_inner_blocks_are_translated():
    assert translated(["t=a", "u=t", ["s=u", "v=ss"]]) == "[u=((a)) [v=((u) (u))]]"


def test_the_work_grows_with_the_length_of_the_run():
    def questions(length):
        asked = []

        def view(node):
            asked.append(node)
            return toy_view(node)

        doublings = toy([f"t{n + 1}=t{n} t{n}" for n in range(length)])
        (only,) = translate(doublings, {f"t{length}"}, view).parts
        assert fold(only, lambda _, leaves: sum(leaves) or 1) == 2**length
        return len(asked)

    assert questions(3000) <= 31 * questions(100)


NAMES = "abcdef"
STORES = st.builds("{}={}".format, st.sampled_from(NAMES), st.text(NAMES, min_size=1, max_size=2))
BLOCKS = st.lists(STORES | STORES | st.lists(STORES, max_size=4), max_size=8)


@given(BLOCKS, st.sets(st.sampled_from(NAMES), min_size=1, max_size=3))
def test_results_are_kept_and_a_second_translation_changes_nothing(statements, outputs):
    before = toy(statements)
    text = shown(before)
    after = translate(before, outputs)
    old, new = (run(each, {name: ord(name) for name in NAMES}) for each in (before, after))
    assert {name: new[name] for name in outputs} == {name: old[name] for name in outputs}
    assert translate(after, outputs) is after
    assert shown(before) == text


@data
class Name:
    name: str


@data
class Item:
    array: str
    index: object


@data
class Mix:
    left: object
    right: object


@data
class Tick:
    """A counter, which gives another number each time."""


@data
class Assign:
    target: Name
    value: object


@data
class Put:
    array: str
    index: object
    value: object


@data
class Local:
    name: str


@data
class Scramble:
    array: str


@data
class Block:
    statements: tuple


@data
class Repeat:
    """Runs any one statement up to two times."""

    times: object
    body: object


def script_view(node):
    match node:
        case Block():
            return lf.Sequential()
        case Assign(Name(name)):
            return lf.Stores(lf.Place(name))
        case Put(array, index):
            return lf.Stores(lf.Place(array, offset=index))
        case Name(name):
            return lf.Loads(lf.Place(name))
        case Item(array, index):
            return lf.Loads(lf.Place(array, offset=index))
        case Local(name):
            return lf.Declares(name)
        case Scramble(array):
            return lf.Uses((array,))
        case Tick():
            return lf.Uses()
    return None


@data
class Number:
    value: int


def interpret(node, memory):
    match node:
        case Number(value):
            return value
        case Name(name):
            return memory[name, 0]
        case Item(array, index):
            return memory[array, interpret(index, memory) % 2]
        case Mix(left, right):
            return (31 * interpret(left, memory) + 17 * interpret(right, memory) + 5) % 10007
        case Tick():
            memory["ticks", 0] += 1
            return memory["ticks", 0]
        case Assign(Name(name), value):
            memory[name, 0] = interpret(value, memory)
        case Put(array, index, value):
            memory[array, interpret(index, memory) % 2] = interpret(value, memory)
        case Scramble(array):
            memory[array, 0], memory[array, 1] = memory[array, 1], memory[array, 0] + 1
        case Block(statements):
            for statement in statements:
                interpret(statement, memory)
        case Repeat(times, body):
            for _ in range(interpret(times, memory) % 3):
                interpret(body, memory)
    return None


def random_script(random):
    def index():
        return Number(random.randrange(2)) if random.random() < 0.9 else Name(random.choice("sx"))

    def value():
        match random.randrange(24):
            case 0:
                return Tick()
            case 1 | 2 | 3 | 4:
                return Item(random.choice("TX"), index())
            case 5 | 6 | 7 | 8 | 9 | 10:
                return Mix(value(), value())
        return Name(random.choice("stuxy"))

    def store(name):
        return Put(name, index(), value()) if name.isupper() else Assign(Name(name), value())

    def statement():
        match random.randrange(16):
            case 0:
                return Repeat(value(), statement())
            case 1:
                return Repeat(value(), Block([statement() for _ in range(3)]))
            case 2:
                return Scramble(random.choice("TX"))
        return store(random.choice("stuxyTX"))

    start = [*map(Local, "stuT"), *map(store, random.sample("stuTT", 4))]
    return Block([*start, *(statement() for _ in range(random.randrange(7)))])


def outputs_of(script):
    places = [("x", 0), ("y", 0), ("X", 0), ("X", 1), ("ticks", 0)]
    memory = defaultdict(int, {place: 101 * number for number, place in enumerate(places, 1)})
    interpret(script, memory)
    return [memory[place] for place in places]


def test_scripts_keep_their_meaning_under_their_own_interpreter():
    changed = 0
    for seed in range(400):
        before = random_script(Random(seed))
        after = lf.InlineTranslator(script_view)(before).unwrap()
        assert outputs_of(after) == outputs_of(before), seed
        changed += after is not before
    assert changed > 100


def test_only_what_is_declared_is_a_temporary_and_its_declaration_goes_with_it():
    t, x, y = map(Name, "txy")
    statements = [Assign(t, Number(1)), Assign(t, Mix(t, x)), Assign(y, t)]
    translate = lf.InlineTranslator(script_view)
    assert translate(Block(statements)).unwrap() is Block(statements)
    inlined = translate(Block([Local("t"), *statements])).unwrap()
    assert inlined is Block([Assign(y, Mix(Number(1), x))])
    with pytest.raises(TypeError, match=r"as in \['out'\]"):
        lf.InlineTranslator(script_view, "out")
