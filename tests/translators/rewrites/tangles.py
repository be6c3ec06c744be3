"""Small random programs that are full of hazards, and random steps that inline or place in them.

Few tensors and few names make for second writers, values carried by outer loops, operands that are
overwritten, loads in bounds and conditions, and loops of one name.
"""

import loopfold as lf
from loopfold.adt import Map, Store
from loopfold.translators.analyses.accesses import reads, writes
from loopfold.translators.analyses.sites import name_of, top_level, walk

SIGNATURE = (
    "def f(A: i64[N + 2], B: InOut[i64[N + 2]], C: InOut[i64[N + 2, 3]], D: InOut[i64[N + 2]]):"
)


class _Writer:
    def __init__(self, random):
        self.random, self.lines, self.locals = random, [], 0
        self.readable = ["A", "B", "C"]

    def chance(self, probability):
        return self.random.random() < probability

    def index(self, loops, axis):
        """An index within the axis. `loops` gives each variable's range: "N", "all" or "3"."""
        options = {
            "N": ["{0}", "{0}", "{0}", "{0} + 1", "{0} + 2", "N - 1 - {0}", "{0} // 2"],
            "all": ["{0}"] * 6 + ["N + 1 - {0}"],
            "3": ["{0} % 2", "{0} // 2"],
        }
        if axis == 1:
            options = {"3": ["{0}"] * 8 + ["2 - {0}"], "N": ["{0} % 3"], "all": ["1"]}
        forms = [form.format(var) for var, kind in loops.items() for form in options[kind]]
        if axis == 0:
            forms += [
                f"{a} + {b}" for a in loops for b in loops if (loops[a], loops[b]) == ("N", "3")
            ]
        if not forms or self.chance(0.05):
            return self.random.choice(["0", "1", "B[0] % 2"])
        return self.random.choice(forms)

    def element(self, tensor, loops):
        if tensor.startswith("s"):
            return f"{tensor}[()]"
        axes = range(2 if tensor in "CU" else 1)
        return f"{tensor}[{', '.join(self.index(loops, axis) for axis in axes)}]"

    def value(self, loops, extra):
        pool = [*self.readable, *self.readable[3:] * 3, *extra * 4]
        terms = [
            self.element(self.random.choice(pool), loops) for _ in range(self.random.randint(1, 2))
        ]
        return " * 3 + ".join(terms + list(loops)[:1] * self.chance(0.3))

    def block(self, target, loops, indent, extra=()):
        def emit(line):
            self.lines.append("    " * indent + line)

        choice, free = self.random.random(), [var for var in "ijk" if var not in loops]
        if free and choice < (0.95, 0.35, 0.05)[len(loops)]:
            var = self.random.choice(free)
            ranges = [("N", "N"), ("all", "N + 2"), ("all", "N + 2"), ("N", "1, N")]
            if loops:
                ranges = [("3", "3")] * 6 + [("3", "B[1] % 4"), ("N", "N"), ("3", "1"), ("3", "0")]
                ranges += [("all", f"{outer} + 1") for outer in loops if loops[outer] != "3"]
            kind, bounds = self.random.choice(ranges)
            emit(f"for {var} in range({bounds}):")
            self.block(target, {**loops, var: kind}, indent + 1, extra)
            if self.chance(0.25):
                self.block(
                    self.random.choice([target, "B", "C"]), {**loops, var: kind}, indent + 1, extra
                )
        elif choice > 0.88 and indent < 5:
            tests = [f"{self.element(self.random.choice(self.readable), loops)} > 0", "N > 2"]
            tests += [test.format(var) for var in loops for test in ("{} > 0", "{} % 2 == 0")]
            emit(f"if {self.random.choice(tests)}:")
            self.block(target, loops, indent + 1, extra)
            if self.chance(0.4):
                emit("else:")
                self.block(target, loops, indent + 1, extra)
        elif choice > 0.68 and indent < 5 and self.chance(0.4):
            self.repeat(loops, indent)
            self.block(target, loops, indent + 1, extra)
        elif choice > 0.78 and loops:
            self.locals += 1
            emit(f"s{self.locals} = empty(i64)")
            emit(f"s{self.locals}[()] = {self.value(loops, extra)}")
            self.block(target, loops, indent, (*extra, f"s{self.locals}"))
        else:
            sign = "+=" if target in self.readable and self.chance(0.4) else "="
            emit(f"{self.element(target, loops)} {sign} {self.value(loops, extra)}")

    def repeat(self, loops, indent):
        """The start of a While of up to two trips."""
        self.locals += 1
        n, element = f"n{self.locals}", self.element(self.random.choice(self.readable), loops)
        lines = [f"{n} = 0", f"while {n} < 2 and {element} % 3 != 0:", f"    {n} += 1"]
        self.lines += ["    " * indent + line for line in lines]

    def fill(self, tensor, indent):
        """A nest that writes all of a tensor."""
        loops = dict(
            zip(self.random.sample("ijk", 2), ["all", "3"][: 1 + (tensor == "U")], strict=False)
        )
        for var, kind in loops.items():
            self.lines.append(
                "    " * indent + f"for {var} in range({'3' if kind == '3' else 'N + 2'}):"
            )
            indent += 1
        self.lines.append(
            "    " * indent + f"{tensor}[{', '.join(loops)}] = {self.value(loops, ())}"
        )


def tangled_program(random):
    writer, indent = _Writer(random), 1
    writer.lines += [SIGNATURE, "    T = empty(i64[N + 2])", "    U = empty(i64[N + 2, 3])"]
    repeats_from = random.choice([0, 1, None, None, None])
    for place, tensor in enumerate([*random.sample("TU", random.randint(1, 2)), "D"]):
        if place == repeats_from:
            if writer.chance(0.5):
                writer.repeat({}, indent)
            else:
                writer.lines.append("    for t in range(2):")
            indent += 1
        writer.fill(tensor, indent)
        if tensor != "D":
            writer.readable.append(tensor)
        for _ in range(random.choice([0, 0, 1, 1, 2])):
            writer.block(random.choice([*writer.readable[1:], tensor]), {}, indent)
    return lf.parse("\n".join(writer.lines)).unwrap()


def random_step(program, random):
    """A rewrite that names things in the program, more often than not in a way that makes sense."""
    sites = list(walk(*top_level(program)))
    loops = [site for site in sites if isinstance(site.statement, Map)]
    stored = {site.statement.tensor for site in sites if isinstance(site.statement, Store)}
    if not loops:
        return lf.shrink_buffers()
    site = random.choice(loops)
    loop, read, written = name_of(program, site), reads(site.statement), writes(site.statement)

    def one_of(tensors):
        return random.choice(sorted(tensor.name for tensor in tensors or stored) or ["A"])

    stores = [name_of(program, s) for s in walk(site) if isinstance(s.statement, Store)]
    reader = random.choice([*stores[:1], *stores[-1:], None, None])
    return random.choice(
        [
            lf.inline_translate(),
            lf.shrink_buffers(),
            *[lf.compute_inline(one_of(stored))] * 2,
            *[lf.reverse_compute_inline(one_of(stored))] * 2,
            *[lf.compute_at(one_of(read & stored - written), loop)] * 4,
            *[lf.reverse_compute_at(one_of(stored - written), loop)] * 4,
            *[lf.simple_compute_at(one_of(stored - written), loop)] * 3,
            lf.cache_read(one_of(read), random.choice([loop, loop, None]), reader),
            lf.cache_write(one_of(written), random.choice([loop, loop, None])),
            *[lf.rfactor(loop)] * 2,
            lf.split(loop, random.choice([2, 3])),
        ]
    )
