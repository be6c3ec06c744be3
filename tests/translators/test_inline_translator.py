"""The translator on a family of nodes that has nothing to do with loop programs."""

from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from loopfold.adt import fold
from loopfold.translators.inline_translator import Place, translate


@dataclass(frozen=True, eq=False)
class Toy:
    """A `name`, a `pair`, `set NAME`, a `block`, or a `twice` block that runs two times."""

    kind: str
    name: str = ""
    parts: tuple = ()

    def children(self):
        return self.parts

    def rebuild(self, children):
        return Toy(self.kind, self.name, tuple(children))


class Toys:
    questions = 0

    def is_sequence(self, node):
        return node.kind in ("block", "twice")

    def stored(self, node):
        self.questions += 1
        return Place(node.name) if node.kind == "set" else None

    def loaded(self, node):
        self.questions += 1
        return Place(node.name) if node.kind == "name" else None

    def declared(self, node):
        return None

    def passed(self, node):
        return ()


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
    return shown(translate(toy(statements), Toys(), set(outputs)))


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
        dialect = Toys()
        doublings = toy([f"t{n + 1}=t{n} t{n}" for n in range(length)])
        (only,) = translate(doublings, dialect, {f"t{length}"}).parts
        assert fold(only, lambda _, leaves: sum(leaves) or 1) == 2**length
        return dialect.questions

    assert questions(10_000) <= 51 * questions(200)


NAMES = "abcdef"
STORES = st.builds("{}={}".format, st.sampled_from(NAMES), st.text(NAMES, min_size=1, max_size=2))
BLOCKS = st.lists(STORES | STORES | st.lists(STORES, max_size=4), max_size=8)


@given(BLOCKS, st.sets(st.sampled_from(NAMES), min_size=1, max_size=3))
def test_results_are_kept_and_a_second_translation_changes_nothing(statements, outputs):
    before = toy(statements)
    text = shown(before)
    after = translate(before, Toys(), outputs)
    old, new = (run(each, {name: ord(name) for name in NAMES}) for each in (before, after))
    assert {name: new[name] for name in outputs} == {name: old[name] for name in outputs}
    assert translate(after, Toys(), outputs) is after
    assert shown(before) == text
