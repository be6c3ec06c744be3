"""Plausible mistakes: for each exercise, answers and what the checker must say about them.

An answer is code that runs after the solution, or a pair: a part of the solution and its slip.
"""

WRONG_ANSWERS = {
    "1.1": [
        ("loads, stores = 3000, 1000", "each operation writes a whole new array"),
        ("loads = 6000", "the number 2 is not an array"),
        ("loads = '5,000'", "whole number"),
        ("loads = 3000", "temporaries included"),
        ("loads, stores = 3000, 5000", "Count the stores"),
    ],
    "1.2": [
        ((', lf.compute_inline("t0")', ""), "still t0"),
        (('"t0"', '"y"'), "A step was refused"),
        ("schedule = schedule(traced_slope)", "not yet applied"),
        ("schedule = lf.merge_loops", "lf.merge_loops()"),
        ("schedule = [lf.merge_loops(), lf.inline_translate()]", "Chain the steps"),
        ("schedule = lf.merge_loops()", "to inline"),
        ("schedule = lambda program: lf.verify(program.with_body([]))", "changes a result"),
        (
            "schedule = lambda program: lf.verify(program.with_body(program.body[-1:]))",
            "A step was refused",
        ),
        (
            "right = schedule\n"
            "from loopfold.adt import Const, transform\n"
            "halve = lambda node: Const(2, 'f32') if node == Const(0.5, 'f32') else None\n"
            "schedule = lambda program: right(program).map(lambda p: transform(p, halve))",
            "changes a result",
        ),
    ],
    "1.3": [
        (("np.abs(x).max()", "np.unique(np.abs(x))[-1]"), "tracing is refused"),
        (("np.abs(x)", "x"), "For [1, -8]"),
        (("np.maximum", "np.max"), "It raised"),
        (("max(), 1)", "max(axis=-1, keepdims=True), 1)"), "For [["),
        (("max(), 1)", "max(axis=0), 1)"), "For [["),
        (("max(), 1)", "max(), 1.000001)"), "limit gives"),
        (("max(), 1)", "max(), np.float64(1))"), "float64"),
        (
            (
                "return x / np.maximum(np.abs(x).max(), 1)",
                "x /= np.maximum(np.abs(x).max(), 1)\n    return x",
            ),
            "changes its argument",
        ),
        (("np.abs(x).max()", "np.ceil(np.abs(x).max())"), "limit gives"),
        ("def traceable_limit(x): return np.clip(x, -1, 1)", "limit gives"),
    ],
    "2.1": [
        (("Map(i, 1", "Map(i, 0"), "not well-formed"),
        (('OpCall("subtract", (Load', 'OpCall("add", (Load'), "changes a result"),
        ("differences = value", "The whole loop is a Map"),
        (("1, n,", "2, n,"), "changes a result"),
        (("1, n,", '1, OpCall("minimum", (n, 100)),'), "changes a result"),
        (("[Store(C, (i,), value)]", "[value]"), "Store"),
        (("Store(C, (i,)", "Store(C, (previous,)"), "changes a result"),
    ],
    "2.2": [
        (("part, Load", "part, Load | Store"), "written, not loaded"),
        (("part.tensor.name", "part.tensor"), "not the set {'B'}"),
        (("postorder(node)", "node.children()"), "it gave set()"),
        ("def loaded_names(node): return [t.name for t in lf.reads(node)]", "Return a set"),
        (
            "def loaded_names(node):\n"
            "    from loopfold.adt import If\n"
            "    def below(n):\n"
            "        return [n.value] if type(n) is Store else n.children()\n"
            "    return {n.tensor.name for n in postorder(node, below=below) if type(n) is Load}",
            "A Store has indices",
        ),
        (
            "def loaded_names(node):\n"
            "    from loopfold.adt import If\n"
            "    def below(n):\n"
            "        return list(n.body) if type(n) is Map else n.children()\n"
            "    return {n.tensor.name for n in postorder(node, below=below) if type(n) is Load}",
            "bounds",
        ),
        (
            "def loaded_names(node):\n"
            "    from loopfold.adt import If\n"
            "    def below(n):\n"
            "        return [n.cond, *n.then] if type(n) is If else n.children()\n"
            "    return {n.tensor.name for n in postorder(node, below=below) if type(n) is Load}",
            "two branches",
        ),
        (("isinstance(part, Load)", "isinstance(part, Load) and part is not node"), "itself"),
        (
            "def loaded_names(node): return {t.name for t in lf.reads(node) - lf.writes(node)}",
            "both loaded and stored",
        ),
        (
            "def loaded_names(node):\n"
            "    own = {node.tensor.name} if isinstance(node, Load) else set()\n"
            "    return own.union(*map(loaded_names, node.children()))",
            "ran out of stack",
        ),
    ],
    "2.3": [
        (("max(below, default=0)", "sum(below)"), "the longer side, not both"),
        (("isinstance(node, OpCall)", "1"), "Only an OpCall counts"),
        (
            "def longest_chain(e):\n"
            "    return 1 + max(map(longest_chain, e.args)) if isinstance(e, OpCall) else 0",
            "ran out of stack",
        ),
        (
            "def longest_chain(e): return fold(e, lambda n, below: 1 + max(below, default=0)) - 2",
            "not a Load",
        ),
        (("max(below, default=0)", "max(below[:2], default=0)"), "three operands"),
        (("isinstance(node, OpCall)", "(len(below) > 1)"), "may be the second"),
        (
            (
                "isinstance(node, OpCall)",
                "(bool(below) and not isinstance(node, Load)) + isinstance(node, Const)",
            ),
            "not a Load",
        ),
    ],
    "3.1": [
        (("and statement.tensor in unread", "and statement.tensor not in loaded"), "an output"),
        ((" - loaded", ""), "another loop reads"),
        (("Alloc | Store", "Store"), "not its Alloc"),
        (("isinstance(statement, Alloc | Store) and ", ""), "on this program: 'Map' object"),
        (
            (
                "temporaries_of(program) - loaded",
                "{s.tensor for s in program.body if isinstance(s, Alloc)} - loaded",
            ),
            "kept a store",
        ),
        (
            (
                "temporaries_of(program) - loaded",
                "set(sorted(temporaries_of(program) - loaded, key=str)[:1])",
            ),
            "kept a store",
        ),
        (
            (
                "temporaries_of(program) - loaded",
                "temporaries_of(program) - loaded | {\n"
                "    p.tensor for p in program.params if p.mode == 'inout'} - loaded",
            ),
            "an output",
        ),
        (
            (
                "loaded = {node.tensor for node in postorder(program) if",
                "values = [s.value for s in postorder(program) if isinstance(s, Store)]\n"
                "    loaded = {node.tensor for node in postorder(*values) if",
            ),
            "a condition, a bound or an index",
        ),
        (
            (
                "in postorder(program) if isinstance(node, Load)",
                "in postorder(program, below=lambda n: () if type(n) is Load else n.children())\n"
                "if isinstance(node, Load)",
            ),
            "a condition, a bound or an index",
        ),
    ],
    "3.2": [
        (("T[0] = 7.0", "T[i] = 7.0"), "spelled differently"),
        (("T[0] = 7.0", "T[N] = 7.0"), "has to run"),
        (("T[0] = 7.0", "T[0] = A[0]"), "a new value"),
        (
            "@lf.program\n"
            "def trap(B: InOut[f32[N]], C: Out[f32[N]]):\n"
            "    T = empty(f32[N])\n"
            "    for i in range(N):\n"
            "        T[i] = B[i]\n"
            "        B[i] = 7.0\n"
            "        C[i] = T[i]\n",
            "the swap's bug",
        ),
        (
            "@lf.program\n"
            "def trap(A: f32[N], C: Out[f32[N]]):\n"
            "    T = empty(f32[N])\n"
            "    for i in range(N):\n"
            "        T[i] = A[i]\n"
            "        C[i] = 7.0\n"
            "        C[i] = T[i]\n",
            "gets this one right",
        ),
        (("T[0] = 7.0", "T[i] = T[N - 1]"), "gets this one right"),
    ],
    "3.3": [
        ("careful_forward = forward", "An operand is overwritten"),
        (("lf.reads(load) | ", ""), "under another name"),
        (("if statement.tensor not in lf.reads(statement)", "if True"), "reads its own tensor"),
        (("            known = {}\n", "            pass\n"), "The run ends at an if"),
        ("careful_forward = list", "forgets too much"),
        (
            (
                "statement.tensor not in lf.reads(load) | lf.reads(value)",
                "statement.tensor not in lf.reads(load)\n"
                "and Load(statement.tensor, statement.indices) not in postorder(value)",
            ),
            "An operand is overwritten under another name",
        ),
        (("lf.reads(load)", "{load.tensor}"), "The index of a stored element changes"),
        (
            (
                "lf.reads(value)",
                "{n.tensor for n in postorder(value, below=lambda n: getattr(n, 'args', ()))\n"
                " if type(n) is Load}",
            ),
            "The index of an operand changes",
        ),
        (("lf.reads(value)", "{getattr(value, 'tensor', None)}"), "deep inside"),
        (("lf.reads(statement)", "lf.reads(statement.value)"), "moves its own element"),
        (
            (
                "statement.tensor not in lf.reads(statement):",
                "Load(statement.tensor, statement.indices) not in postorder(statement):",
            ),
            "own tensor under another name",
        ),
        (
            (
                "if statement.tensor not in lf.reads(statement):",
                "if statement.tensor not in lf.reads(statements[len(result)]):",
            ),
            "only once it is forwarded",
        ),
        (
            (
                "statement.tensor not in lf.reads(load) | lf.reads(value)",
                "statement.tensor not in lf.reads(load) | lf.reads(value)\n"
                "                or statement.tensor in lf.reads(statement)",
            ),
            "updated in place",
        ),
        (
            ("        else:\n", "        elif hasattr(statement, 'cond'):\n"),
            "The run ends at a loop",
        ),
        (("        else:\n", "        elif statement.children():\n"), "The run ends at a call"),
        (
            (
                "statement.tensor not in lf.reads(load) | lf.reads(value)",
                "not any(statement.tensor in lf.reads(v) | lf.reads(k) for k, v in known.items())",
            ),
            "forgets too much",
        ),
    ],
    "4.1": [
        ("order = list('FVXKE')", "K must come before V: there is a write-after-read on V"),
        ("order = list('FKVEX')", "need not wait for E"),
        ("order = list('KFVX')", "each of F, K, V, E, X once"),
        ("order = list('FKXVE')", "V must come before X"),
    ],
    "4.2": [
        (('2.0": "j"', '2.0": "ij"'), "loop i carries a dependence: A[2, 1] is read"),
        (('2.0": "i",', '2.0": "",'), "loop i can be parallel too"),
        (('"ij"', '["i", "j"]'), 'Give "", "i", "j" or "ij"'),
        ("parallel_loops = {}", "Keep the four statements"),
        ("parallel_loops.popitem()", "Keep the four statements"),
        ("parallel_loops = list(parallel_loops.values())", "Keep the four statements"),
    ],
    "4.3": [
        ("schedule = lf.vectorize('i')", "B[1] is written"),
        ((', lf.vectorize("i#1")', ""), "Not every loop"),
        (('vectorize("i#1")', 'parallel("i#1")'), "Not every loop"),
        ("schedule = lambda program: lf.verify(program.with_body([]))", "changes a result"),
    ],
    "4.4": [
        (('"t", 2)', '"t")'), "reverse a dependence"),
        ("schedule = lf.skew('i', 't', 2)", "not tiled yet"),
        ("schedule = lf.tile('t', 'i', 1, 64)", "at least 2 by 2"),
    ],
    "5.1": [
        (('"x_o"', '"y_o"'), "a smaller piece"),
        (("16, 32", "8, 32"), "25.0% more row sums"),
        ("schedule = lf.compute_inline('T')", "Keep it"),
        (
            "schedule = lf.seq(lf.compute_inline('T'), lf.cache_write('C', 'y'))",
            "Keep it",
        ),
        (("16, 32", "32, 32"), "a smaller piece"),
    ],
    "5.2": [
        (("lf.fuse_ifs(),", ""), "share one if"),
        (('lf.partition("c"),', ""), "see partition"),
        (('lf.vectorize("c"),', ""), "No loop is a vector loop"),
        (('vectorize("c")', 'vectorize("c_head")'), "does the arithmetic"),
        (('vectorize("c")', 'vectorize("r")'), "the innermost loop"),
        (
            (
                'lf.vectorize("c"),',
                'lf.fission("r", "C#0"), lf.reorder("c", "r#1"), lf.vectorize("r#1"),',
            ),
            "down a column",
        ),
    ],
    "6.1": [
        ("schedule = lf.compute_at_reduction()", "still goes down a column"),
        ("schedule = lf.seq(lf.reorder('i', 'j'), lf.reorder('r', 'c'))", "2 passes"),
        (
            "schedule = lf.seq(lf.reorder('i', 'j'), lf.reorder('r', 'c'), lf.cache_read('X'))",
            "2 passes",
        ),
        (('lf.reorder("i", "j")', 'lf.split("j", 4), lf.reorder("i", "j_i")'), "row after row"),
    ],
    "6.2": [
        (("total * exp(top - new_top)", "total"), "relative to the old one"),
        (("exp(top - new_top)", "exp(top) / exp(new_top)"), "overflows"),
        (("top - new_top", "new_top - top"), "At first top is -inf"),
        (("top = f32(-inf)", "top = f32(0.0)"), "start at -inf"),
        (("top = f32(-inf)", "top = f32(-1e9)"), "start at -inf"),
        (
            (
                "    for i in range(N):\n        top = f32(-inf)\n",
                "    top = f32(-inf)\n    for i in range(N):\n",
            ),
            "starts afresh",
        ),
        (
            (
                "    for i in range(N):\n        top = f32(-inf)\n        total = f32(0.0)\n",
                "    total = f32(1.0)\n"
                "    for i in range(N):\n"
                "        top = X[i, 0]\n"
                "        total = total - 1.0\n",
            ),
            "starts afresh",
        ),
        (("+ exp(X[i, a] - new_top)", "+ exp(X[0, a] - new_top)"), "starts afresh"),
    ],
    "7.1": [
        ("schedule = lf.seq(lf.reorder('i', 'k', 'j'), lf.vectorize('j'))", "B[j, k] jumps a row"),
        ((', lf.vectorize("k")', ""), "Now vectorize k"),
        (('lf.vectorize("k")', 'lf.split("k", 1), lf.vectorize("k_i")'), "too short"),
    ],
    "7.2": [
        ("height, width = 6, 16", "1.71 is possible"),
        ("height, width = 3, 24", "room for a larger tile"),
        ("height, width = 4, 32", "21 registers"),
        ("height, width = 4, 3", "multiple of 8"),
    ],
    "7.3": [
        (("4, 24", "4, 16"), "no C_write of 4 by 24"),
        (('"k", "i_i", "j_i"', '"k", "j_i", "i_i"'), "the tile's rows and then its columns"),
        (('unroll("i_i#1")', 'unroll("i_i#0")'), "Unroll the update's loop"),
        (('lf.cache_read("B", "j_o"),', ""), "B is not packed"),
        (('cache_read("B", "j_o")', 'cache_read("B", "i_o")'), "each panel just once"),
        (
            (
                'lf.cache_write("C", "i_o"),\n    lf.reorder("k", "i_i", "j_i"),',
                'lf.reorder("k", "i_i", "j_i"), lf.cache_write("C#1", "k"),',
            ),
            "for each k",
        ),
    ],
    "8.1": [
        (("is_exact(c)", "c.value != 0"), "changes the f32 result of A[i] / 3.0"),
        (("node.dtype", "'f32'"), "On f64 it was refused"),
        (("is_exact(c)", "c.value == 4"), "this one too"),
        (("@lf.rule\n", ""), "Put @lf.rule"),
        (
            ("is_exact(c)", "abs(math.frexp(c.value)[0]) == 0.5"),
            "changes the f32 result of A[i] / 2.0**-140",
        ),
        (
            ('OpCall("divide", (x, Const() as c)) if', "OpCall(_, (x, Const() as c)) if"),
            "A[i] * 4.0",
        ),
        (('"divide"', '"divide" | "floor_divide"'), "A[i] // 4.0"),
        (("is_exact(c)", "is_exact(c) and abs(c.value) <= 64"), "this one too"),
    ],
    "8.2": [
        ("strategy = lf.choice(lf.vectorize('j'), inside_out)", "Neither loop is free"),
        ("strategy = lf.attempt(lf.choice(inside_out, lf.vectorize('j')))", "j comes first"),
        (('lf.vectorize("i")', 'lf.attempt(lf.vectorize("i"))'), "change nothing"),
        (
            "first = lf.seq(lf.reorder('j', 'i'), lf.reorder('i', 'j'), lf.vectorize('j'))\n"
            "strategy = lf.attempt(lf.choice(first, inside_out))",
            "cannot change places",
        ),
        ("strategy = lf.attempt(lf.choice(lf.vectorize('j'), lf.vectorize('i')))", "i goes inside"),
    ],
    "8.3": [
        (('node.dtype.kind in "iu"', 'node.dtype != "f32"'), "changes the f64 result"),
        (('"iu"', '"i"'), "this one too"),
        (('OpCall("subtract", (a, b)),', "OpCall(_, (a, b)),"), "-(A[i] + B[i])"),
        (('OpCall("negative", ', "OpCall(_, "), "abs(A[i] - B[i])"),
        (('node.dtype.kind in "iu"', 'node.dtype in ("i32", "i64", "u8")'), "this one too"),
        (
            (
                'node.dtype.kind in "iu"',
                'node.dtype.kind in "iu" and a.dtype == b.dtype and hasattr(a, "tensor")',
            ),
            "this one too",
        ),
        (("(b, a)", "(a, b)"), "changes the"),
    ],
    "9.1": [
        (
            "schedule = lf.seq(lf.split('i', 256), lf.bind('i_i', 'threadIdx.x'))",
            "not coalesced",
        ),
        (("8, 32", "64, 32"), "2,048 threads"),
        (("8, 32", "32, 8"), "a warp wide"),
        (('lf.bind("i_o", "blockIdx.y"),', ""), "Still to be bound: i_o"),
        (('"i_i", "threadIdx.y"', '"i_i", "blockIdx.z"'), "32 threads"),
        (
            "schedule = lf.seq(\n"
            "    lf.tile('i', 'j', 8, 32),\n"
            "    lf.bind('i_o', 'blockIdx.y'), lf.bind('j_o', 'blockIdx.x'),\n"
            "    lf.bind('i_i', 'threadIdx.x'), lf.bind('j_i', 'threadIdx.y'),\n"
            ")",
            "not coalesced",
        ),
    ],
    "9.2": [
        (
            "schedule = lf.seq(lf.split('k', 8), lf.bind('k_o', 'threadIdx.x'))",
            "not coalesced",
        ),
        (('lf.reorder("k_i", "k_o"),', ""), "after every element"),
        (('lf.bind("i", "blockIdx.x"),', ""), "Bind the loop over rows"),
        (
            (
                'lf.bind("k_i", "threadIdx.x"),',
                'lf.bind("k_i", "threadIdx.x"), lf.bind("k_o", "threadIdx.y"),',
            ),
            "and no other",
        ),
        (("128", "256"), "128 iterations"),
    ],
    "9.3": [
        ("schedule = lf.bind('j', 'threadIdx.x')", "reach A out of order"),
        ("schedule = lf.bind('i', 'threadIdx.x')", "reach C out of order"),
        (('lf.bind("A_read_1", "threadIdx.x"),', ""), "move only once"),
    ],
    "10.1": [
        (("= divide, divide_reflected", "= divide, divide"), "self is the right operand"),
        (("= divide, divide_reflected", "= divide_reflected, divide"), "self is the left operand"),
        (("Value(self.expression / node(other))", "self.expression / 2"), "Return a Value"),
        (("self.expression / node(other)", "self.expression / other"), "a / b"),
    ],
    "10.2": [
        (("node(condition), body", "node(condition), [], body"), "where the condition is true"),
        (("body = blocks.pop()", "body = blocks.pop()[:-1]"), "holds just what"),
        (("blocks.append([])", "blocks.append(list(blocks[-1]))"), "not well-formed"),
        (("    yield", "    if condition:\n        yield"), "Python needs the value"),
    ],
    "10.3": [
        (("loop(0, n)", "range(n)"), "It raised TypeError"),
        (("loop(0, n)", "loop(1, n)"), "the trace gives"),
        (("position[()] + speed[()],", "position[()] + 0.5 * speed[()] + x[i],"), "step before"),
        (
            (
                "        y[i]",
                "        position = cell(0.0)\n        y[i]",
            ),
            "before the loop",
        ),
        ("def glide(x, y, n): y[0] = 0.0", "Capture the loop"),
    ],
    "11.1": [
        (("code in below", "code in below[::-1]"), "order of the operands"),
        (('[*before, ("apply", op)]', '[("apply", op), *before]'), "raised TypeError"),
        (("len(indices)", "1"), "several indices"),
        (('("push", value)', '("const", value)'), "no instruction ('const', 2.0)"),
        ("def stack_code(expression): return str(expression)", "Return a list"),
    ],
    "11.2": [
        (("Load | OpCall", "Load"), "give a shared node one line"),
        (('f"t{len(lines)}"', '"t"'), "an earlier call used"),
        (("= {as_python(node, below)}", "= {as_python(node, below[::-1])}"), "order of the"),
        ("def three_address(expression, lines): return lines", "Return a name"),
    ],
    "11.3": [
        (("{start}, {stop}", "{stop}"), "For ramp C ends as"),
        (("*indented(inner)", "*inner"), "raised IndentationError"),
        ((', "else:", *indented(otherwise)', ""), "For clip C ends as"),
        (("fold(body, lines)", "'\\n'.join(fold(body, lines))"), "Return a list of lines"),
    ],
    "12.1": [
        (("g * b) + gains(b, g * a)", "g * a) + gains(b, g * b)"), "times the other"),
        (('"cos"', '"sin"'), "slope of sin"),
        (('gains(a, g * OpCall("cos", (a,)))', 'g * OpCall("cos", (a,))'), "list of pairs"),
    ],
    "12.2": [
        (("keep + clear +", "keep +"), "starts again at 0"),
        (
            (
                "clear + [add_to_adjoint(x, amount) for x, amount in gains(value, G[()])]",
                "[add_to_adjoint(x, amount) for x, amount in gains(value, G[()])] + clear",
            ),
            "only then add",
        ),
        (("[Alloc(G), ", "["), "does not run"),
    ],
    "12.3": [
        (("round(steps**0.5)", "10"), "about equal"),
        (("round", "float"), "whole number"),
    ],
}
