"""Random integer programs with what array code seldom has, and loop rewrites get wrong.

Bounds, guards and Whiles read tensors that the loops write, temporaries live inside loops and
branches and share names with their neighbours, ranges may be empty, and guards are all that keeps a
load in bounds.
"""

import loopfold as lf

SIGNATURE = "def f(X: i64[N], A: InOut[i64[8]], B: InOut[i64[8]], M: InOut[i64[8, 8]], *, s: int):"


def awkward_program(random):
    writer = _Writer(random)
    body = writer.block([], {}, 3, count=random.choice([1, 2, 2, 3]))
    return lf.parse(
        "\n".join([SIGNATURE, *_indented(["assert N <= 6 and s <= 6", *body])])
    ).unwrap()


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Writer:
    """Every loop variable lies in 0..6, so each index below lies in 0..7."""

    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.last_range = self.last_condition = None
        self.whiles = 0

    def block(self, loops, temporaries, depth, count=None):
        lines, temporaries = [], dict(temporaries)
        for _ in range(count or self.pick([1, 1, 1, 2, 2, 3])):
            if self.random.random() < 0.2:
                lines += self.temporary(loops, temporaries)
            lines += self.statement(loops, temporaries, depth)
        return lines

    def free_name(self, names, loops, temporaries):
        free = [name for name in names if name not in loops and name not in temporaries]
        return self.pick(free[:2]) if free else None

    def temporary(self, loops, temporaries):
        name = self.free_name(self.pick(["tuv", "tuv", "jtu"]), loops, temporaries)
        if name is None:
            return []
        value = self.value(loops, temporaries)
        kind = self.pick(["scalar", "scalar", "sized", "sorted"])
        if kind == "scalar":
            temporaries[name] = "()"
            return [f"{name} = empty(i64)", f"{name}[()] = {value}"]
        if kind == "sorted":
            temporaries[name] = self.index(loops)
            return [f"{name} = empty(i64[8])", f"call('sort', [{self.pick('AB')}], [{name}])"]
        last = temporaries[name] = self.pick(loops or ["2"])
        return [f"{name} = empty(i64[{last} + 1])", f"{name}[{last}] = {value}"]

    def statement(self, loops, temporaries, depth):
        kinds = ["loop"] * (4 - min(len(loops), 3)) * 2 + ["if"] * 2 + ["store"] * 2 * len(loops)
        kind = self.pick([*kinds, "store", "while"]) if depth else "store"
        var = self.free_name("ijkl", loops, temporaries)
        if kind == "loop" and var:
            header = f"for {var} in range({self.bounds(loops)}):"
            return [header, *_indented(self.block([*loops, var], temporaries, depth - 1))]
        if kind == "if":
            return self.branch(loops, temporaries, depth)
        if kind == "while":
            n, self.whiles = f"n{self.whiles}", self.whiles + 1
            header = f"while {n} < 3 and ({self.condition(loops, temporaries)}):"
            body = self.block(loops, temporaries, depth - 1)
            body = self.pick([[*body, f"{n} += 1"], [f"{n} += 1", *body]])
            return [f"{n} = 0", header, *_indented(body)]
        target = self.element(loops, temporaries)
        return [f"{target} {self.pick(['=', '=', '+=', '-='])} {self.value(loops, temporaries)}"]

    def branch(self, loops, temporaries, depth):
        if loops and self.random.random() < 0.2:
            at = self.pick(loops)
            guarded = f"{self.element(loops, temporaries)} += X[{at}]"
            inner = self.pick([[guarded], [f"if X[{at}] > 0:", *_indented([guarded])]])
            return [f"if {at} < N:", *_indented(inner)]
        header = f"if {self.condition(loops, temporaries)}:"
        lines = []
        for _ in range(self.pick([1, 1, 1, 2])):
            lines += [header, *_indented(self.block(loops, temporaries, depth - 1))]
            if self.random.random() < 0.25:
                lines += ["else:", *_indented(self.block(loops, temporaries, depth - 1))]
        return lines

    def bounds(self, loops):
        plain = ["N", "N", "4", "6", "1", "1, 6", "2, N", "N - 3", "3, 3", "N, 7", "s"]
        loaded = ["A[0] % 5", "B[1] % 3, 5"]
        varying = [f.format(v) for v in loops for f in ("{}", "{} + 1", "{}, 6", "A[{}] % 4")]
        if self.last_range not in plain or self.random.random() < 0.6:
            self.last_range = self.pick(plain + loaded + varying)
        return self.last_range

    def condition(self, loops, temporaries):
        a, b = (self.pick([*loops, *loops, "N"]) for _ in "ab")
        b = self.pick([b, b, "s"])
        affine = [f"{a} < 3", f"{a} >= 2", f"{a} <= {b}", f"{a} + {b} < 7", f"{a} == 0"]
        affine += [f"2 * {a} > N", f"{a} % 2 == 0", f"{a} != 4", f"not {a} > 4"]
        loaded = [f"{self.element(loops, temporaries)} > 0", f"({a} < N and X[{a}] > 0)"]
        parts = [self.pick(affine + loaded * 2) for _ in range(self.pick([1, 1, 2]))]
        return self.pick([" and ", " and ", " or "]).join(parts)

    def index(self, loops):
        if not loops or self.random.random() < 0.15:
            return self.pick("017")
        a, b = loops[-1] if self.random.random() < 0.4 else self.pick(loops), self.pick(loops)
        unusual = [f"{a} + 1", f"{a} + 1", f"7 - {a}", f"({a} + {b}) // 2", f"B[{a}] % 8"]
        return self.pick([a] * 8 + unusual + [f"minimum({a} + 3, 7)"])

    def element(self, loops, temporaries):
        name = self.pick(["A", "B", "M", "M", *temporaries, *temporaries])
        if name in temporaries:
            return f"{name}[{temporaries[name]}]"
        return f"{name}[{', '.join(self.index(loops) for _ in range(1 + (name == 'M')))}]"

    def value(self, loops, temporaries):
        a, b = (self.element(loops, temporaries) for _ in "ab")
        var = self.pick([*loops, "N"])
        return self.pick([a, f"{a} + {var}", f"3 * {a} - {b}", f"{var} + 1", f"{a} * 1 + 0"])
