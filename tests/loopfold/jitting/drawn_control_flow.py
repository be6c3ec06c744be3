"""Draws the source of functions with loops, branches and writes in place, and calls for them.

Each operation is exactly rounded and each loop ends. Few calls raise, because an index is built
from a loop variable that is known to suit its axis. A name always means the same:

    x y  floats, n     z  floats, m        A  floats, n by m      w  integers, n
    c    halves, n     C  halves, n by m   r  indices below n     p q  integers    h  a float

`c`, `C` and `r` are never written, so sums of `c` and `C` are exact in any order.
"""

import random
import re
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

PARAMETERS = ("x", "y", "z", "A", "w", "c", "C", "r", "p", "q", "h", "n", "m")
# A function has only some of these, or the hardest would hide all the others. With their odds:
FEATURES = {
    "branches": 0.7,
    "jumps": 0.4,
    "returns": 0.2,
    "while": 0.35,
    "iterators": 0.35,
    "computed bounds": 0.35,
    "slices": 0.55,
    "sums": 0.35,
    "carried arrays": 0.3,
    "aliases": 0.15,
    "lists": 0.15,
    "items": 0.15,
    "helpers": 0.2,
    "loop variables": 0.15,
    "changing types": 0.15,
    "big integers": 0.1,
    "errors": 0.15,
    "closures": 0.12,
    "objects": 0.15,
    "rarer numbers": 0.25,
    "rarer arrays": 0.25,
    "extremes": 0.15,
    "untraceable": 0.08,
}
# Python's int and float, NumPy's integers and floats, and truth values.
VARIABLES = {
    "int": ["k", "g"],
    "float": ["s"],
    "whole": ["e"],
    "real": ["t", "a"],
    "truth": ["flag"],
}
ITEMS = {"int": ["state['count']"], "real": ["state['total']", "pair[0]", "pair[1]"]}
LESSER = {"float": ["int"], "whole": ["int"], "real": ["float", "int", "whole"]}


@dataclass(frozen=True)
class Call:
    seed: int
    n: int
    m: int
    p: int
    q: int
    floats: str = "f8"
    other_floats: str = "f8"
    integers: str = "i8"
    layout: str = "plain"
    extreme: bool = False

    def arguments(self):
        """New arrays each time, with the same values."""
        rng, n, m = np.random.default_rng(self.seed), self.n, self.m

        def floats(shape, dtype):
            # Whole numbers among them give ties and zeros.
            values = rng.normal(0, 2, shape)
            values = np.where(rng.random(shape) < 0.3, values.round(), values)
            odd = rng.choice([np.nan, np.inf, -np.inf, -0.0, 3e18, -1e30, 1e-42], shape)
            return np.where(rng.random(shape) < 0.15 * self.extreme, odd, values).astype(dtype)

        def halves(shape):
            return rng.choice([-2, -0.5, 0.5, 1, 1.5, 3], shape).astype(self.floats)

        made = {
            "x": floats(n, self.floats),
            "y": floats(n, self.other_floats),
            "z": floats(m, self.floats),
            "A": floats((n, m), self.floats),
            "w": rng.integers(-9, 10, n, self.integers),
            "c": halves(n),
            "C": halves((n, m)),
            "r": rng.integers(0, max(n, 1), n, self.integers),
            "h": float(rng.normal()),
        }
        if self.extreme:
            ends = np.iinfo(self.integers)
            made["w"][::3] = rng.choice([ends.min, ends.max, ends.max // 3, -1], n)[::3]
        if self.layout == "strided":
            made |= {"x": made["x"].repeat(2)[::-2], "A": np.asfortranarray(made["A"])}
        if self.layout == "shared":
            made["y"] = made["x"]
        return made | {"n": n, "m": m, "p": self.p, "q": self.q}


@dataclass(frozen=True)
class Scope:
    """What a statement may use, besides the parameters and the variables."""

    indices: dict = field(default_factory=dict)  # A name, and the size that it stays below.
    numbers: dict = field(default_factory=dict)  # A name, and its kind.
    views: dict = field(default_factory=dict)  # A name, and its length.
    loops: int = 0
    depth: int = 0
    can_jump: bool = False

    def within_loop(self, indices=(), numbers=(), views=()):
        return Scope(
            self.indices | dict(indices),
            self.numbers | dict.fromkeys(dict(indices), "int") | dict(numbers),
            self.views | dict(views),
            self.loops + 1,
            self.depth + 1,
            can_jump=True,
        )


def _indented(lines):
    return [f"    {line}" for line in lines]


def _names(lines):
    return set(re.findall(r"(?<![\w.'])[A-Za-z_]\w*", "\n".join(lines)))


class Writer:
    """Writes one function. `returns` is the kind of a helper's result."""

    def __init__(self, rng, features, returns=None):
        self.rng, self.features, self.returns = rng, features, returns
        self.serial = count()
        self.helpers = []  # Each is its name, its kind, its parameters and its lines.
        self.kept = {}  # Loop variables that are read after their loops, and their first values.
        self.assigned = set()
        self.deepest = 0

    def pick(self, *options):
        """One of the options. Each is text, a function that gives it, or False if ruled out."""
        option = self.rng.choice([option for option in options if option])
        return option() if callable(option) else option

    def chance(self, odds, feature=None):
        return (feature is None or self.has(feature)) and self.rng.random() < odds

    def has(self, feature):
        return feature in self.features

    def fresh(self, stem):
        return f"{stem}{next(self.serial)}"

    # Indices and slices

    def counter(self, scope, size):
        """A loop variable in range(size), if there is one."""
        names = [name for name, below in scope.indices.items() if below == size]
        return names and self.rng.choice([*names, names[-1]])

    def axis(self, scope):
        return self.pick("n", "n", "m", *scope.indices.values())

    def index(self, scope, size):
        i = self.counter(scope, size)
        if self.chance(0.1, "errors"):
            return self.pick("p", "k", i and f"{i} + 1", i and f"{i} * 2", i and f"{i} - p")
        if not i or self.chance(0.05):
            return self.pick("0", "-1", lambda: f"{self.leaf(scope, 'int')} % {size}")
        if self.chance(0.6):
            return i
        return self.pick(
            f"{i} - 1",
            f"-1 - {i}",
            f"{size} - 1 - {i}",
            f"({i} + 1) % {size}",
            f"{i} // 2",
            f"min({i} + 1, {size} - 1)",
            size == "n" and f"r[{i}]",
        )

    def slices(self, scope, size):
        """Some slices of one length."""
        families = [[":"], [":", "::-1"], ["1:", ":-1"], ["1:-1", "2:", ":-2"], ["::2"]]
        if i := self.counter(scope, size):
            families += 2 * [
                [f":{i}"],
                [f":{i}", f"{size} - {i}:"],
                [f"{i}:", f":{size} - {i}"],
                [f"{i} + 1:"],
                [f":{i} + 1", f"{i}::-1"],
                [self.pick(f"{i}:{i} + 3", f"max({i} - 2, 0):{i} + 1", f"{i} - 1:", f":-{i}")],
            ]
        if self.has("computed bounds"):
            families += [["p:"], [":p"], ["::q"], ["k:g"], ["p:k:q"]]
            families += 2 * [[f"r[{i}]:"], [f"r[{i} - 1]:r[{i}]"]] if i and size == "n" else []
        return self.rng.choice(families)

    def vectors(self, scope, size):
        carried = ["u", "v"] * 2 if size == "n" and self.has("carried arrays") else []
        views = [name for name, length in scope.views.items() if length == size]
        return [*(["x", "y"] if size == "n" else ["z"]), *carried, *views, *views]

    def place(self, scope, size, where):
        """An element or a slice of floats along an axis."""
        other = "m" if size == "n" else "n"
        if self.chance(0.6 if self.counter(scope, other) else 0.1):
            across = self.index(scope, other)
            return f"A[{where}, {across}]" if size == "n" else f"A[{across}, {where}]"
        return f"{self.pick(*self.vectors(scope, size))}[{where}]"

    def element(self, scope):
        size = self.pick(*scope.indices.values()) if scope.indices else self.axis(scope)
        return self.place(scope, size, self.index(scope, size))

    # Expressions

    def variable(self, kind):
        return self.pick(*VARIABLES[kind], *(ITEMS.get(kind, []) if self.has("items") else []))

    def given(self, scope, kind):
        """A number that no step feeds back, so that a product of it cannot square without end."""
        local = [name for name, its in scope.numbers.items() if its == kind]
        match kind:
            case "int":
                big = self.has("big integers") and self.pick("1000003", "2 ** 31", "3 ** 39")
                return self.pick("1", "2", "3", "-2", "p", "n", big, big, *local, *local)
            case "float":
                return self.pick("0.5", "0.1", "-1.25", "3.0", "h")
            case "whole":
                return self.pick(lambda: f"w[{self.index(scope, 'n')}]", *local)
        return self.pick(lambda: self.element(scope), lambda: self.element(scope), *local)

    def leaf(self, scope, kind):
        if self.chance(0.35):
            return self.pick(self.variable(kind), kind == "int" and self.pick("k", *self.kept))
        return self.given(scope, kind)

    def operand_kind(self, kind):
        """What may stand beside a number of this kind, and leave the result of that kind."""
        return self.pick(kind, kind, *LESSER.get(kind, [])[:2])

    def number(self, scope, kind, depth=2):
        if kind == "truth":
            return self.condition(scope, depth - 1)
        if depth <= 0 or self.chance(0.25):
            return self.leaf(scope, kind)

        def of(kind):
            return self.number(scope, kind, depth - 1)

        def alike():
            return of(self.operand_kind(kind) if self.has("changing types") else kind)

        def divided(signs):
            anything = self.chance(0.5, "errors") or (kind == "real" and self.chance(0.3))
            divisor = self.leaf(scope, kind) if anything else self.pick("2", "3", "7", "-4", "q")
            return f"({of(kind)} {self.pick(*signs)} {divisor})"

        helpers = [helper for helper in self.helpers if helper[1] == kind and scope.loops < 2]
        if helpers and self.chance(0.5):
            return self.helper_call(scope, self.rng.choice(helpers))
        common = [
            *3 * [lambda: f"({of(kind)} {self.pick('+', '-')} {of(self.operand_kind(kind))})"],
            *2 * [lambda: f"({of(kind)} * {self.given(scope, self.operand_kind(kind))})"],
            lambda: f"{self.pick('abs', '-')}({of(kind)})",
            lambda: f"{self.pick('min', 'max')}({of(kind)}, {alike()})",
            self.has("branches")
            and (lambda: f"({of(kind)} if {self.condition(scope, depth - 1)} else {alike()})"),
            self.has("branches")
            and self.chance(0.3)
            and (lambda: f"({of(kind)} {self.pick('and', 'or')} {alike()})"),
        ]
        integral = [
            lambda: divided(["//", "%"]),
            lambda: f"({of(kind)} {self.pick('& 5', '^ 3', '>> 1', '| 8')})",
        ]
        sums = self.has("sums") and (lambda: self.reduction(scope, kind))
        special = {
            "int": [
                *integral,
                lambda: f"int({of(self.pick('whole', 'truth'))})",
                lambda: f"{self.pick('int', 'math.floor')}({self.pick('h', self.element(scope))})",
                self.has("lists") and not self.returns and self.chance(0.3) and "len(found)",
            ],
            "float": [
                lambda: divided("/"),
                lambda: f"float({of(self.pick('real', 'int'))})",
                lambda: f"({of('int')} / {self.pick('4', '3', 'q')})",
                lambda: f"math.sqrt({'' if self.chance(0.3, 'errors') else 'abs'}({of('real')}))",
            ],
            "whole": [*integral, sums, sums],
            "real": [lambda: divided("/"), lambda: f"np.sqrt(abs({of(kind)}))", sums, sums, sums],
        }
        if self.chance(0.35, "rarer numbers"):
            return self.rarer_number(scope, kind, of)
        return self.pick(*common, *special[kind])

    def rarer_number(self, scope, kind, of):
        self.deepest = max(self.deepest, scope.loops + 1)  # Python's `sum` is a loop too.
        size = self.axis(scope)
        part = f"[{self.pick(*self.slices(scope, 'n'))}]"
        options = {
            "int": [
                f"({of(kind)} + bool({of('truth')}))",
                f"({of(kind)} << {self.pick('1', '33', 'abs(q)')})",
                f"{self.given(scope, kind)} ** 2",
                f"{self.pick('round', 'math.ceil', 'math.trunc')}({self.element(scope)})",
                f"(4, -1, 7)[{of(kind)} % 3]",
                f"divmod({of(kind)}, {self.pick('3', 'q')})[{self.pick('0', '1')}]",
                f"len(x{part})",
                f"~{of(kind)}",
                f"max({of(kind)}, {of(kind)}, 0)",
            ],
            "float": [
                f"({of(kind)} {self.pick('//', '%')} {self.pick('0.75', '-2', 'h')})",
                f"math.{self.pick('copysign', 'fmod')}({of(kind)}, {self.pick('h', '1.5')})",
                f"({of('int')} / {self.pick('(abs(k) + 1)', '(n + 1)')})",
                f"({of('int')} * 0.1)",
            ],
            "whole": [
                f"({of(kind)} + (x[{self.index(scope, 'n')}] > 0))",
                f"np.{self.pick('int32', 'int64')}({self.given(scope, 'int')} % 100)",
                f"{self.pick('np.argmax', 'np.argmin')}(x)",
                f"sum(w{part}, {of(kind)})",
                f"{self.pick('min', 'max')}(w)",
            ],
            "real": [
                f"({of(kind)} {self.pick('//', '%')} {self.pick('0.75', '-2')})",
                f"np.{self.pick('float32', 'float64', 'floor', 'square')}({of(kind)} / 9)",
                f"({of(kind)} + {of('whole')})",
                f"np.where({of('truth')}, {of(kind)}, 0.5)[()]",
                f"sum({self.place(scope, size, ':')}, {of(kind)})",
                f"{self.pick('min', 'max')}({self.place(scope, size, ':')})",
                f"sum(x[at] * 2 for at in range({self.pick('n', '3 % (n + 1)')}))",
            ],
        }
        return f"({self.pick(*options[kind])})"

    def reduction(self, scope, kind):
        size = "n" if kind == "whole" else self.axis(scope)
        family = self.slices(scope, size)

        def part(name):
            return f"{name}[{self.pick(*family)}]"

        def exact():
            if size == "m":
                return f"C[{self.index(scope, 'n')}, {self.pick(*family)}]"
            return self.pick(part("c"), f"C[{self.pick(*family)}, {self.index(scope, 'm')}]")

        if kind == "whole":
            return self.pick(
                f"{part('w')}.sum()",
                f"({part('w')} @ {part('r')})",
                f"({part('x')} > {part('y')}).sum()",
                f"{part('w')}.max(initial=0)",
            )
        return self.pick(
            lambda: f"{exact()}.sum()",
            lambda: f"np.dot({exact()}, {exact()})",
            lambda: f"({exact()} @ {exact()})",
            lambda: f"np.abs({self.vector(scope, size, family, 1)}).max(initial=0)",
        )

    def condition(self, scope, depth=1):
        def comparison():
            kind = self.pick("real", "real", "int", "int", "whole", "float")
            sign = self.pick("<", ">", "<=", ">=", "==", "!=") if kind != "real" else None
            right = self.pick("0", "1", lambda: self.leaf(scope, self.operand_kind(kind)))
            return f"{self.number(scope, kind, depth)} {sign or self.pick('<', '>', '>=')} {right}"

        def part():
            return self.condition(scope, depth - 1)

        if depth <= 0 or self.chance(0.55):
            return self.pick(*6 * [comparison], "flag")
        return self.pick(
            lambda: f"({part()} and {part()})",
            lambda: f"({part()} or {part()})",
            lambda: f"(not {part()})",
            lambda: f"-1 < {self.number(scope, self.pick('real', 'int'), 1)} <= 2",
            lambda: f"bool({self.leaf(scope, self.pick('int', 'whole', 'real'))})",
            lambda: f"{self.leaf(scope, 'int')} % 2 == 0",
            self.has("rarer numbers") and (lambda: f"{self.leaf(scope, 'int')} in (0, 2, 5)"),
            self.has("extremes") and (lambda: f"math.isnan({self.leaf(scope, 'real')})"),
            self.has("sums") and (lambda: f"(x > {self.leaf(scope, 'real')}).any()"),
        )

    def vector(self, scope, size, family, depth=2):
        def part():
            return self.vector(scope, size, family, depth - 1)

        def scalar():
            return self.leaf(scope, self.pick("real", "float", "int"))

        if depth <= 0 or self.chance(0.2):
            return self.place(scope, size, self.pick(*family)).removesuffix("[:]")
        return self.pick(
            *2 * [lambda: f"({part()} {self.pick('+', '-', '*')} {part()})"],
            *2 * [lambda: f"({part()} {self.pick('+', '*')} {scalar()})"],
            lambda: f"({part()} / 3)",
            lambda: f"np.where({part()} > 0, {part()}, 0.5)",
            size == "n" and self.chance(0.3) and (lambda: f"x[r[{self.pick(*family)}]]"),
        )

    def helper_call(self, scope, helper):
        name, _, parameters, _ = helper
        given = {"i": self.index(scope, "n"), "b": self.leaf(scope, "real")}
        given["i"] = f"({given['i']}) % n" if given["i"] not in scope.indices else given["i"]
        return f"{name}({', '.join(given.get(each, each) for each in parameters)})"

    # Statements

    def assignment(self, scope):
        kind = self.pick("real", "real", "real", "int", "int", "float", "whole", "truth")
        target = self.variable(kind)
        self.assigned.add(target)
        if kind == "int" and self.chance(0.6, "big integers"):
            return [f"{target} = {target} * {self.pick('1000003', '2 ** 20', '-77777')} + 1"]
        if kind in ("int", "real") and self.chance(0.1):
            first, second = VARIABLES[kind]
            self.assigned |= {first, second}
            return [f"{first}, {second} = {second}, {first} + {self.number(scope, kind, 1)}"]
        if kind in LESSER and self.chance(0.4, "changing types"):
            return [f"{target} = {self.number(scope, self.pick(*LESSER[kind]), 1)}"]
        sign = "=" if kind == "truth" else self.pick("=", "+=", "+=", "-=")
        return [f"{target} {sign} {self.number(scope, kind)}"]

    def store(self, scope):
        sign = self.pick("=", "=", "+=", "-=")
        if self.chance(0.2):
            value = self.number(scope, self.pick("whole", "int"))
            return [f"w[{self.index(scope, 'n')}] {sign} {value}"]
        return [f"{self.element(scope)} {sign} {self.number(scope, self.operand_kind('real'))}"]

    def slice_store(self, scope):
        sign = self.pick("=", "=", "+=", "*=")
        if self.chance(0.2):
            rows, columns = self.slices(scope, "n"), self.slices(scope, "m")

            def block():
                return f"A[{self.pick(*rows)}, {self.pick(*columns)}]"

            outer = f"np.outer({self.vector(scope, 'n', rows, 0)}, z[{self.pick(*columns)}])"
            return [f"{block()} {sign} 0.5 * ({block()} + {self.pick(block(), outer)})"]
        size = self.axis(scope)
        family = self.slices(scope, size)
        target = self.place(scope, size, self.pick(*family))
        if self.chance(0.15):
            return [f"{target} {sign} {self.number(scope, 'real', 1)}"]
        value = self.vector(scope, size, family)
        if self.chance(0.2):
            name = self.fresh("part")
            return [f"{name} = {value}", *self.store(scope), f"{target} {sign} {name}"]
        return [f"{target} {sign} {value}"]

    def rebinding(self, scope):
        target, other = self.rng.sample("uv", 2)
        self.assigned.add(target)
        if self.chance(0.5, "aliases"):
            column = f"A[:, {self.index(scope, 'm')}]"
            return [f"{target} = {self.pick(other, 'x', 'y', f'{target}[::-1]', column)}"]
        return [
            self.pick(
                lambda: f"{target} = {self.vector(scope, 'n', [':'], 1)} * 0.5",
                lambda: f"{target} = {target} + {self.vector(scope, 'n', [':', '::-1'], 1)}",
                lambda: f"{target} += {self.vector(scope, 'n', [':'], 1)}",
                f"{target} = {other}.copy()",
                "u, v = v, u",
                self.pick("u, v = v, u", "x, y = y, x", f"{target}, {other} = {other}, u - v"),
            )
        ]

    def rarer_store(self, scope):
        u, v = (self.pick(*self.vectors(scope, "n")) for _ in range(2))
        i, j, number = self.index(scope, "n"), self.index(scope, "n"), self.leaf(scope, "real")
        part, column = self.pick(*self.slices(scope, "n")), self.index(scope, "m")
        return [
            self.pick(
                f"{u}[{i}], {v}[{j}] = {v}[{j}], {u}[{i}]",
                f"A[[{i}, {j}]] = A[[{j}, {i}]]",
                f"A[{i}], A[{j}] = A[{j}], A[{i}]",
                f"{u}[{v} > {number}] {self.pick('=', '-=')} 0.5",
                f"{u}[r[{part}]] {self.pick('=', '+=')} {v}[{part}]",
                f"np.add.at({u}, r[{part}], {number})",
                f"np.{self.pick('add', 'multiply')}({v}[{part}], {number}, out={u}[{part}])",
                f"{u}[:] = np.roll({v}, {self.pick('1', 'q', self.leaf(scope, 'int') + ' % 5')})",
                f"{u}[:] = np.concatenate([{v}[1:], {u}[:1]])",
                f"{u}[{part}] = np.arange(len({u}[{part}])) * {number}",
                f"{u}[{part}] = np.sort({v}[{part}] + 0)",
                f"{u}[{part}].fill({number})",
                f"{u}[:] = np.array([{number}, h])[r % 2]",
                f"w[{part}] = np.cumsum(w[{part}])",
                f"w[r[{i}]] += 1",
                f"A.T[{column}] += {v}",
                f"A[{part}] -= {v}[{part}, None] * z",
                f"A[{part}, {column}] = C[{part}] @ C[{j}]",
                f"z[:] = np.abs(A[{part}]).max(axis=0, initial=0)",
                f"z += C[{part}].sum(axis=0)",
            )
        ]

    def object_statement(self, scope):
        """Variables that hold None, a tuple, a string or a list."""
        number, count = self.number(scope, "real", 1), self.leaf(scope, "int")
        lines = self.pick(
            [f"if best is None or {number} < best:", f"    best = {number}"],
            ["if best is not None:", "    t += best", f"best = {self.pick('None', number)}"],
            [f"both = (both[1], both[0] + {number})"],
            [f"if {number} > both[0]:", f"    both = {number}, {count}"],
            [f"mode = 'up' if {self.condition(scope)} else 'down'"],
            ["if mode == 'up':", f"    mode, k = 'down', k + {count}"],
            [f"two = [two[1], {number}]"],
            ["other = two", f"other[{self.pick('0', '-1')}] += {number}"],
        )
        self.assigned |= _names(lines) & {"best", "both", "mode", "two", "t", "k"}
        return lines

    def untraceable(self, scope):
        """What only Python can do, so that the work around it is compiled in stretches."""
        self.assigned.add("words")
        shown = self.pick(self.variable("real"), "k", self.element(scope), "x[x > 1].shape")
        return [f"words += repr({shown})"]

    def closure_call(self, scope):
        self.assigned |= {"t", "k"}
        return [f"{self.pick('', 'a += ')}nudge({self.index(scope, 'n')})"]

    def closure(self):
        scope = Scope({"at": "n"}, {"at": "int"}, loops=3, depth=2)
        writer = Writer(self.rng, self.features - {"closures", "objects"}, "real")
        body = [*writer.block(scope, 2), f"t += {writer.number(scope, 'real', 1)}", "return t"]
        self.deepest += writer.deepest > 0
        shared = sorted(_names(body) & {*self.first_values(), "x", "y", "z"})
        return ["def nudge(at):", *_indented([f"nonlocal {', '.join(shared)}", *body])]

    def append(self, scope):
        if self.chance(0.2):
            return [f"found.append(found[-1] * 0.5 + {self.element(scope)})"]
        if self.chance(0.6):
            return [f"found.append({self.number(scope, 'real', 1)})"]
        return [f"rows.append({self.vector(scope, 'n', [':'], 1)})"]

    def leaving(self, scope):
        """A last statement for a branch."""
        result = self.number(scope, self.returns, 1) if self.returns else "RESULTS"
        jumps = ["break", "continue"] if scope.can_jump and self.has("jumps") else []
        returns = [f"return {result}"] if self.has("returns") else []
        raises = ["raise ValueError('halfway')"] if self.chance(0.3, "errors") else []
        options = [*jumps, *returns, *raises]
        return [self.pick(*options)] if options and self.chance(0.7) else []

    def branch(self, scope):
        inner, lines = replace(scope, depth=scope.depth + 1), []
        if self.chance(0.15, "errors"):
            return [f"assert {self.condition(scope)} or {self.condition(scope)}"]
        heads = ["if {}:", *["elif {}:"] * self.chance(0.2), *["else:"] * self.chance(0.35)]
        for head in heads:
            last = self.leaving(scope) if not lines or self.chance(0.3) else []
            body = [] if last and self.chance(0.5) else self.block(inner, 2)
            lines += [head.format(self.condition(scope)), *_indented(body + last)]
        return lines

    def range_head(self, scope):
        i, size = self.fresh("i"), self.pick("n", "n", "m")
        if scope.indices and self.chance(0.5):
            size = "m" if list(scope.indices.values())[-1] == "n" else "n"
        outer = self.counter(scope, size)
        bounds = [size] * 4 + [f"1, {size}", f"{size} - 1", f"{size} - 1, -1, -1", f"0, {size}, 2"]
        if outer:
            bounds += 3 * [outer, f"{outer} + 1, {size}", f"{outer}, -1, -1"]
        if self.chance(0.6, "computed bounds"):
            bounds = [f"0, {size}, abs(q)", f"{size} - 1, -1, -abs(q)", f"min(k, {size})"]
            if size == "n":
                at = self.index(scope, "n")
                bounds += [f"r[{at}]", f"r[{at}], n", f"r[0], r[{at}], q"]
        elif self.chance(0.2):
            steps = self.pick("p", "3", "11", "p, 9", "-p, p, q", "8, p, -1", "w[0] % 5")
            return [f"for {i} in range({steps}):"], scope.within_loop(numbers={i: "int"}), i
        return [f"for {i} in range({self.pick(*bounds)}):"], scope.within_loop({i: size}), i

    def iterator_head(self, scope):
        i, j, b, d, row = map(self.fresh, ("i", "i", "b", "b", "row"))
        array = self.pick(*self.vectors(scope, "n"))
        text, *inside = self.rng.choice(
            [
                (f"{b} in {array}", {}, {b: "real"}),
                (f"{b} in reversed({array})", {}, {b: "real"}),
                (f"{b} in w[{self.pick(*self.slices(scope, 'n'))}]", {}, {b: "whole"}),
                (f"{row} in A", {}, {}, {row: "m"}),
                (f"{i}, {row} in enumerate(A.T)", {i: "m"}, {}, {row: "n"}),
                (f"{i}, {b} in enumerate({array})", {i: "n"}, {b: "real"}),
                (f"{i}, {b} in enumerate({array}[1:], 1)", {i: "n"}, {b: "real"}),
                (f"{b}, {d} in zip({array}, {self.pick('y', 'z')})", {}, {b: "real", d: "real"}),
                (f"{i}, ({b}, {d}) in enumerate(zip(x, w))", {i: "n"}, {b: "real", d: "whole"}),
                (f"{i}, {j} in zip(range(n), reversed(range(m)))", {i: "n", j: "m"}),
                (f"{i} in reversed(range(n))", {i: "n"}),
                (f"{i}, {j} in np.ndindex({self.pick('A.shape', 'n, m')})", {i: "n", j: "m"}),
                (f"{b} in (0.5, h, -2.0)", {}, {b: "float"}),
            ]
        )
        inner = scope.within_loop(*inside)
        inner = replace(inner, loops=inner.loops + ("ndindex" in text))
        return [f"for {text}:"], inner, i if i in inner.indices else None

    def while_head(self, scope):
        """The step comes first in the body, where no `continue` can skip it."""
        j, size = self.fresh("j"), self.pick("n", "n", "m")
        also = self.pick(":", lambda: f" and {self.condition(scope)}:")
        start = f"abs({self.given(scope, 'int')}) % 50"
        lines, *inside = self.rng.choice(
            [
                ([f"{j} = -1", f"while {j} + 1 < {size}{also}", f"    {j} += 1"], {j: size}),
                ([f"{j} = {size}", f"while {j}{also}", f"    {j} -= 1"], {j: size}),
                ([f"{j} = n", f"while {j} > 0 and x[{j} - 1] < 2:", f"    {j} -= 1"], {j: "n"}),
                ([f"{j} = {start}", f"while {j} > 0{also}", f"    {j} //= 2"], {}, {j: "int"}),
                (
                    [f"{j} = abs(h) * 9", f"while {j} > 0.3{also}", f"    {j} /= 2"],
                    {},
                    {j: "float"},
                ),
                (
                    [
                        *(f"{j} = -1", "while True:", f"    {j} += 1"),
                        *(f"    if {j} >= {size}:", "        break"),
                    ],
                    {j: size},
                ),
            ]
        )
        return lines, scope.within_loop(*inside), None

    def loop(self, scope):
        head = self.rng.choice(
            [self.range_head]
            + [self.iterator_head] * self.has("iterators")
            + [self.while_head] * self.has("while")
        )
        lines, inner, variable = head(scope)
        self.deepest = max(self.deepest, inner.loops)
        if self.chance(0.15, "slices"):
            row = self.fresh("row")
            lines.append(f"    {row} = A[{self.index(inner, 'n')}]")
            inner = replace(inner, views=inner.views | {row: "m"})
        lines += _indented(self.block(inner, 3))
        if variable and self.chance(0.7, "loop variables"):
            self.kept[variable] = None if self.chance(0.5, "errors") else "-1"
            self.assigned.add(variable)
            lines += [f"    {variable} += 2"] * self.chance(0.2)
        if self.chance(0.3, "jumps"):
            lines += ["else:", *_indented(self.block(replace(scope, depth=scope.depth + 1), 1))]
        return lines

    def statement(self, scope):
        nests = scope.depth < 3
        weights = {
            self.assignment: 3,
            self.store: 3,
            self.slice_store: 3 * self.has("slices"),
            self.rebinding: 4 * (self.has("carried arrays") or self.has("aliases")),
            self.rarer_store: 3 * self.has("rarer arrays"),
            self.object_statement: 3 * self.has("objects"),
            self.closure_call: 2 * (self.has("closures") and not self.returns),
            self.untraceable: self.has("untraceable") and not self.returns,
            self.append: 3 * (self.has("lists") and not self.returns),
            self.branch: 4 * (nests and bool(self.features & {"branches", "jumps", "returns"})),
            self.loop: nests * {0: 4, 1: 3, 2: 1}.get(scope.loops, 0),
        }
        return self.rng.choices(list(weights), list(weights.values()))[0](scope)

    def block(self, scope, most):
        statements = self.rng.randint(1, max(1, most - scope.depth // 2))
        return [line for _ in range(statements) for line in self.statement(scope)]

    def first_values(self):
        def array():
            alias = self.has("aliases") and self.pick("x", "y", "x[::-1]")
            return self.pick("x.copy()", "np.zeros_like(x)", "y * 2", "np.ones(n)", alias, alias)

        def real():
            return self.pick("0.0", "0.0", "0", "h", "x.dtype.type(1.5)", "np.float64(2)")

        return {
            **{name: self.pick("0", "1", "p") for name in VARIABLES["int"]},
            **{name: real() for name in VARIABLES["real"]},
            "s": self.pick("0.0", "h"),
            "e": self.pick("0", "w.dtype.type(1)"),
            "flag": self.pick("False", "True", "p > 2"),
            "state": f"{{'count': 0, 'total': {real()}}}",
            "pair": f"[{real()}, {real()}]",
            "u": array(),
            "v": array(),
            "best": "None",
            "both": f"{real()}, {real()}",
            "mode": "'up'",
            "words": "''",
            "two": f"[{real()}, {real()}]",
            "found": self.pick("[]", "[x.dtype.type(1)]", f"[{real()}]"),
            "rows": "[]",
            **{name: first for name, first in self.kept.items() if first},
        }

    def function(self, name, body, more_parameters=(), sizes_are_passed=True):
        """The parameters and lines of a function, which starts the variables that it uses."""
        sizes = {} if sizes_are_passed else {"n": "len(x)", "m": "A.shape[1]"}
        for values in (self.first_values(), sizes):
            used = _names(body)
            body = [f"{each} = {value}" for each, value in values.items() if each in used] + body
        used = _names(body) - set(sizes)
        parameters = [each for each in (*PARAMETERS, *more_parameters) if each in used]
        return parameters, [f"def {name}({', '.join(parameters)}):", *_indented(body)]

    def add_helper(self):
        name, kind = self.fresh("helper"), self.pick("real", "real", "int")
        writer = Writer(self.rng, self.features - {"helpers"} | {"returns"}, kind)
        scope = Scope({"i": "n"}, {"i": "int", "b": "real"}, loops=1, depth=1)
        body = [*writer.block(scope, 2), f"return {writer.number(scope, kind, 1)}"]
        self.helpers.append((name, kind, *writer.function(name, body, "ib")))
        return max(writer.deepest - 1, 0)

    def module(self):
        """The source of `f` and its helpers, and how deep its loops nest."""
        in_helpers = [self.add_helper() for _ in range(self.has("helpers") * self.pick(1, 2))]
        body = self.statement(Scope()) if self.chance(0.25) else []
        body += self.loop(Scope())
        body += self.untraceable(Scope()) + self.loop(Scope()) if self.has("untraceable") else []
        body += self.statement(Scope()) if self.chance(0.4) else []
        body = [*self.closure(), *body] if "nudge" in _names(body) else body
        stacked = {
            "found": self.pick("np.array(found)", "np.array(found)", "np.asarray(found)", "found"),
            "rows": self.pick("np.array(rows)", "np.stack(rows)"),
        }
        results = sorted(self.assigned) + [stacked[x] for x in stacked if x in _names(body)]
        results += [self.pick("x", "x[1:]", "A.T")] * self.chance(0.1)
        body = [line.replace("RESULTS", ", ".join(results)) for line in [*body, "return RESULTS"]]
        _, lines = self.function("f", body, sizes_are_passed=self.chance(0.25))
        used = [helper for name, _, _, helper in self.helpers if name in _names(lines)]
        source = "\n\n".join("\n".join(each) + "\n" for each in (*used, lines))
        return source, self.deepest + max(in_helpers, default=0)


def draw(seed):
    """The source of a function `f`, and the calls to make of it in order."""
    rng = random.Random(seed)
    features = {feature for feature, odds in FEATURES.items() if rng.random() < odds}
    source, depth = Writer(rng, features).module()
    floats = rng.choice(["f4", "f8"])
    types = floats, rng.choice([floats] * 6 + ["f4", "f8"]), rng.choice(["i4", "i8"])
    layout = rng.choice(["plain"] * 10 + ["strided", "shared"])
    # The last call is long enough for vectors, and for threads if Python can keep up.
    longest = {1: 1500, 2: 90, 3: 24}.get(depth, 10)
    sizes = [(rng.randint(5, 12), rng.randint(5, 12)) for _ in range(3)]
    sizes.append(rng.choice([(0, 3), (4, 0), (1, 1), (1, 6), (7, 1), (2, 2), (3, 2)]))
    rng.shuffle(sizes)
    sizes.append((rng.randint(longest // 2, longest), rng.randint(2, min(longest, 40))))
    steps = [1, 2, 3, -1, -2] + [0] * ("errors" in features)
    alike = *types, layout, "extremes" in features
    return source, [
        Call(rng.randrange(1000), n, m, rng.randint(-2, 12), rng.choice(steps), *alike)
        for n, m in sizes
    ]
