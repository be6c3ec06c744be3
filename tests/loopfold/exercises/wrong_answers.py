"""Plausible mistakes: for each exercise, answers and what the checker must say about them.

An answer is code that runs after the solution, or a pair: a part of the solution and its slip.
"""

WRONG_ANSWERS = {
    "1.1": [
        ("loads, stores = 3000, 1000", "each operation writes a whole new array"),
        ("loads = 6000", "the number 2 is not an array"),
        ("loads = '5,000'", "whole number"),
    ],
    "1.2": [
        ((', lf.compute_inline("t0")', ""), "still t0"),
        (('"t0"', '"y"'), "A step was refused"),
        ("schedule = schedule(traced_slope)", "not yet applied"),
        ("schedule = lf.merge_loops", "lf.merge_loops()"),
        ("schedule = [lf.merge_loops(), lf.inline_translate()]", "Chain the steps"),
    ],
    "1.3": [
        (("np.maximum", "max"), "tracing is refused"),
        (("np.abs(x)", "x"), "For [ 1. -8.]"),
        (("np.maximum", "np.max"), "It raised"),
    ],
    "2.1": [
        (("Map(i, 1", "Map(i, 0"), "not well-formed"),
        (('OpCall("subtract", (Load', 'OpCall("add", (Load'), "changes a result"),
        ("differences = value", "The whole loop is a Map"),
    ],
    "2.2": [
        (("part, Load", "part, Load | Store"), "written, not loaded"),
        (("part.tensor.name", "part.tensor"), "not the set {'B'}"),
        (("postorder(node)", "node.children()"), "it gave set()"),
        ("def loaded_names(node): return [t.name for t in lf.reads(node)]", "Return a set"),
    ],
    "2.3": [
        (("max(below, default=0)", "sum(below)"), "the longer side, not both"),
        (("isinstance(node, OpCall)", "1"), "Only an OpCall counts"),
        (
            "def longest_chain(e):\n"
            "    return 1 + max(map(longest_chain, e.args)) if isinstance(e, OpCall) else 0",
            "ran out of stack",
        ),
    ],
    "3.1": [
        (("and statement.tensor in unread", "and statement.tensor not in loaded"), "an output"),
        ((" - loaded", ""), "another loop reads"),
        (("Alloc | Store", "Store"), "not its Alloc"),
        (("isinstance(statement, Alloc | Store) and ", ""), "on this program: 'Map' object"),
    ],
    "3.2": [
        (("T[0] = 7.0", "T[i] = 7.0"), "spelled differently"),
        (("T[0] = 7.0", "T[N] = 7.0"), "has to run"),
        (("T[0] = 7.0", "T[0] = A[0]"), "a new value"),
    ],
    "3.3": [
        ("careful_forward = forward", "An operand is overwritten"),
        (("lf.reads(load) | ", ""), "under another name"),
        (("if statement.tensor not in lf.reads(statement)", "if True"), "reads its own tensor"),
        (("            known = {}\n", "            pass\n"), "The run ends at an if"),
        ("careful_forward = list", "forgets too much"),
    ],
    "4.1": [
        ("order = list('FVXKE')", "K must come before V: there is a write-after-read on V"),
        ("order = list('FKVEX')", "need not wait for E"),
        ("order = list('KFVX')", "each of F, K, V, E, X once"),
    ],
    "4.2": [
        (('2.0": "j"', '2.0": "ij"'), "loop i carries a dependence: A[2, 1] is read"),
        (('2.0": "i",', '2.0": "",'), "loop i can be parallel too"),
        (('"ij"', '["i", "j"]'), 'Give "", "i", "j" or "ij"'),
    ],
    "4.3": [
        ("schedule = lf.vectorize('i')", "B[1] is written"),
        ((', lf.vectorize("i#1")', ""), "Not every loop"),
    ],
    "5.1": [
        (('"x_o"', '"y_o"'), "a smaller piece"),
        (("16, 32", "8, 32"), "25.0% more row sums"),
        ("schedule = lf.compute_inline('T')", "Keep it"),
    ],
    "5.2": [
        (("lf.fuse_ifs(),", ""), "share one if"),
        (('lf.partition("c"),', ""), "see partition"),
        (('lf.vectorize("c"),', ""), "No loop is a vector loop"),
        (('vectorize("c")', 'vectorize("c_head")'), "does the arithmetic"),
        (('vectorize("c")', 'vectorize("r")'), "the innermost loop"),
    ],
    "6.1": [
        ("schedule = lf.compute_at_reduction()", "still goes down a column"),
        ("schedule = lf.seq(lf.reorder('i', 'j'), lf.reorder('r', 'c'))", "2 passes"),
    ],
    "6.2": [
        (("total * exp(top - new_top)", "total"), "relative to the old one"),
        (("exp(top - new_top)", "exp(top) / exp(new_top)"), "overflows"),
        (("top - new_top", "new_top - top"), "At first top is -inf"),
    ],
    "7.1": [
        ("schedule = lf.seq(lf.reorder('i', 'k', 'j'), lf.vectorize('j'))", "B[j, k] jumps a row"),
        ((', lf.vectorize("k")', ""), "Now vectorize k"),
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
    ],
    "8.1": [
        (("is_exact(c)", "c.value != 0"), "changes the f32 result of A[i] / 3.0"),
        (("node.dtype", "'f32'"), "On f64 it was refused"),
        (("is_exact(c)", "c.value == 4"), "this one too"),
        (("@lf.rule\n", ""), "Put @lf.rule"),
    ],
    "8.2": [
        ("strategy = lf.choice(lf.vectorize('j'), inside_out)", "Neither loop is free"),
        ("strategy = lf.attempt(lf.choice(inside_out, lf.vectorize('j')))", "j comes first"),
        (('lf.vectorize("i")', 'lf.attempt(lf.vectorize("i"))'), "change nothing"),
    ],
    "8.3": [
        (('node.dtype.kind in "iu"', 'node.dtype != "f32"'), "changes the f64 result"),
        (('"iu"', '"i"'), "this one too"),
    ],
    "9.1": [
        (
            "schedule = lf.seq(lf.split('i', 256), lf.bind('i_i', 'threadIdx.x'))",
            "not coalesced",
        ),
        (("8, 32", "64, 32"), "2,048 threads"),
        (("8, 32", "32, 8"), "a warp wide"),
        (('lf.bind("i_o", "blockIdx.y"),', ""), "Still to be bound: i_o"),
    ],
    "9.2": [
        (
            "schedule = lf.seq(lf.split('k', 8), lf.bind('k_o', 'threadIdx.x'))",
            "not coalesced",
        ),
        (('lf.reorder("k_i", "k_o"),', ""), "after every element"),
        (('lf.bind("i", "blockIdx.x"),', ""), "Bind the loop over rows"),
    ],
}
