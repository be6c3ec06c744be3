"""Random stencils: chains of stages that read each other through windows, and steps in time."""

import textwrap

from tests.translators.rewrites.checks import parsed

_PARAMETERS = "A: InOut[i64[N, M]], C: InOut[i64[N, M]], S: InOut[i64]"


def _program(lines):
    return parsed(f"def f({_PARAMETERS}):\n" + textwrap.indent("\n".join(lines), "    "))


def _under(header, lines):
    return [header, *(f"    {line}" for line in lines)]


def pipeline_program(random):
    """Two to four stages, perhaps in a loop. Now and then an operand is overwritten on the way."""
    stages = [*"TUV"[: random.choice([1, 1, 2, 2, 3])], "C"]
    lines = []
    for place, target in enumerate(stages):
        source = ["A", *stages][place]
        if target != "C":
            lines.append(f"{target} = empty(i64[N, M])")
        lines += _stage(random, target, source, random.choice(["ij", "ij", "yx"]))
        if random.random() < 0.08:
            lines += _under("for k in range(minimum(N, M)):", [f"A[k, k] -= {target}[k, 0]"])
    if random.random() < 0.2:
        lines = _under("for t in range(2):", lines)
    return _program(lines)


def _stage(random, target, source, names):
    """Nests that write every element of the target."""
    (i, j), stored = names, f"{target}[{names[0]}, {names[1]}]"
    form = random.choice(["clamped", "clamped", "arms", "arms", "rows", "default", "sum", "pieces"])
    reach = [random.randint(-2, 0), random.randint(0, 2)]
    inner = f"for {j} in range(M):"
    row = random.choice([i] * 5 + [f"N - 1 - {i}", f"({i} >> 1)", f"({i} << 1)"])
    column = random.choice([j, j, f"maximum({j} - 1, 0)", f"minimum({j} + 1, M - 1)"])
    value = " + 3 * ".join(f"{source}[{row} + {shift}, {column}]" for shift in reach)
    fits = f"0 <= {row} + {reach[0]} and {row} + {reach[1]} < N"
    test = random.choice([fits, fits, f"{fits} and A[{i}, {j}] > 0"])
    edge = random.choice(["0", f"{i} - {j}", f"A[{i}, {j}]"])

    def clamped(shift):
        return f"{source}[minimum(maximum({row} + {shift}, 0), N - 1), {column}]"

    match form:
        case "clamped":
            body = _under(inner, [f"{stored} = {' - 2 * '.join(map(clamped, reach))}"])
        case "arms":
            arms = _under(f"if {test}:", [f"{stored} = {value}"])
            body = _under(inner, [*arms, *_under("else:", [f"{stored} = {edge}"])])
        case "rows":
            body = _under(f"if {fits}:", _under(inner, [f"{stored} = {value}"]))
            body += _under("else:", _under(inner, [f"{stored} = {edge}"]))
        case "default":
            body = _under(inner, [f"{stored} = {edge}", f"if {test}: {stored} = {value}"])
        case "sum":
            terms = _under(f"for r in range({reach[0]}, 2):", [f"{stored} -= {clamped('r')}"])
            body = _under(inner, [f"{stored} = {edge}", *terms])
        case "pieces":
            first = _under(inner, [f"{stored} = {edge}"])
            rest = _under(inner, [f"{stored} = {source}[{i} - 1, {j}] + 2 * {source}[{i}, {j}]"])
            first = _under(f"for {i} in range(minimum(1, N)):", first)
            return first + _under(f"for {i} in range(1, N):", rest)
    if target == "C" and random.random() < 0.2:
        body += _under(inner, [random.choice([f"S[()] -= {stored}", f"A[{i}, {j}] += 1"])])
    return _under(f"for {i} in range(N):", body)


def time_stepping_program(random):
    """A stencil in time, over a table of steps, in place, or from one row to another and back."""
    left, right = random.choice([(1, 1), (1, 1), (0, 1), (1, 0), (2, 2), (1, 2)])
    inner = f"for i in range({left}, M - {right}):"

    def swept(target, source):
        value = f"{source}, i - {left}] + 3 * {source}, i + {right}] + t"
        return _under(inner, [f"{target}, i] = {value}"])

    table, in_place = swept("A[t", "A[t - 1"), swept("A[0", "A[0")
    there_and_back = swept("C[0", "A[0") + swept("A[0", "C[0")
    return _program(
        _under("for t in range(1, N):", random.choice([table, in_place, there_and_back]))
    )
