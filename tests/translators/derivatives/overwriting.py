"""Random programs that overwrite their values in every way, in loops of every kind."""

from itertools import count

import numpy as np

import loopfold as lf

SIGNATURE = "U: InOut[f64[N]], V: f64[N], H: InOut[f64[N, N]], a: f64, P: i64[N], loss: Out[f64]"
INPUTS = ("U", "V", "H", "a")


def arguments(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 5))
    floats = {"U": rng.normal(size=n), "V": rng.normal(size=n), "H": rng.normal(size=(n, n))}
    return {**floats, "a": np.float64(rng.normal()), "P": rng.integers(0, n, n)}


def draw(random, most_lines=14):
    writer = _Writer(random)
    start = ["assert N >= 2", "s = empty(f64)", "s[()] = a", "k = empty(i64)", "k[()] = 0"]
    end = ["loss[()] = s[()]", "for z in range(N):", "    loss[()] += sin(U[z] + H[z, P[z]] * 2.0)"]
    body = []
    while not 5 <= len(body) <= most_lines:
        body = writer.block([], {"U": 1, "H": 2, "s": 0}, 3)
    return lf.parse("\n".join(_under(f"def f({SIGNATURE}):", [*start, *body, *end]))).unwrap()


def _under(header, lines):
    return [header, *(f"    {line}" for line in lines)]


class _Writer:
    """`loops` are variables in `range(N)`, and `ranks` has the tensors that may be written."""

    def __init__(self, random):
        self.among, self.numbers = random.choice, count()

    def place(self, loops):
        i = self.among([*loops, *loops[-1:]] or ["0", "1"])
        return self.among([i, i, i, i, f"({i} + 1) % N", f"N - 1 - {i}", f"P[{i}]", "0", "k[()]"])

    def element(self, loops, ranks):
        name = self.among([*ranks])
        return f"{name}[{', '.join(self.place(loops) for _ in range(ranks[name])) or '()'}]"

    def value(self, loops, ranks, depth=2):
        if depth == 0:
            return self.element(loops, {**ranks, "V": 1})
        x, y, z = (self.value(loops, ranks, self.among(range(depth))) for _ in range(3))
        i = self.among(loops or ["1"])
        forms = [f"sin({x} * {y})", f"tanh({x} + a)", f"({x} - {y}) * 0.5", f"cos({x}) * {y}"]
        forms += [
            f"where({x} > 0.1, {y}, sin({z}))",
            f"(U[{i} - 1] * cos({x}) if {i} > 0 else {y})",
        ]
        return self.among(forms)

    def block(self, loops, ranks, depth):
        ranks, lines = dict(ranks), []
        for _ in range(self.among([1, 2, 2, 3])):
            kinds = [self.store] * 2 + [self.local, self.other]
            kinds += [self.loop] * 4 + [self.branch, self.until, self.extreme] if depth else []
            lines += self.among(kinds)(loops, ranks, depth - 1)
        return lines

    def store(self, loops, ranks, _):
        sign = self.among(["=", "=", "+=", "*="])
        value = self.value(loops, ranks)
        return [f"{self.element(loops, ranks)} {sign} {f'cos({value})' if sign == '*=' else value}"]

    def local(self, loops, ranks, _):
        name, j = f"T{next(self.numbers)}", f"j{next(self.numbers)}"
        value = self.value([*loops, j], ranks)
        ranks[name] = 1
        return [
            f"{name} = empty(f64[N])",
            *_under(f"for {j} in range(N):", [f"{name}[{j}] = {value}"]),
        ]

    def other(self, loops, ranks, _):
        move = "k[()] = (k[()] + 1) % N"
        calls = [f'call("{name}", [V], [U])' for name in ("cumsum", "sort")]
        return [
            self.among(
                [move, move, 'call("matmul", [H, V], [U])', 'call("cumprod", [V], [U])', *calls]
            )
        ]

    def loop(self, loops, ranks, depth):
        i, outer = f"q{next(self.numbers)}", self.among(loops or ["1"])
        ends = self.among(
            ["N", "N", "N", "1, N", "N - 1", "2", outer, f"P[{outer}], N", "k[()] + 1"]
        )
        return _under(f"for {i} in range({ends}):", self.block([*loops, i], ranks, depth))

    def branch(self, loops, ranks, depth):
        then, otherwise = (self.block(loops, ranks, depth) for _ in range(2))
        lines = _under(f"if {self.element(loops, ranks)} > 0.1:", then)
        return lines + self.among([[], _under("else:", otherwise)])

    def until(self, loops, ranks, depth):
        n = f"n{next(self.numbers)}"
        header = f"while {n} < 3 and {self.element(loops, ranks)} < 0.7:"
        return [f"{n} = 0", *_under(header, [*self.block(loops, ranks, depth), f"{n} += 1"])]

    def extreme(self, loops, ranks, _):
        i = f"q{next(self.numbers)}"
        best, op = self.element([*loops, i], ranks), self.among(["maximum", "minimum"])
        others = {name: rank for name, rank in ranks.items() if not best.startswith(f"{name}[")}
        lines = [f"{best} = {op}({best}, {self.value([*loops, i], others, 1)})"]
        lines += self.among([[], self.store([*loops, i], others, 0)])
        return _under(f"for {i} in range(N):", lines)
