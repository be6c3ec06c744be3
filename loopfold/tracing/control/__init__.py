"""Capturing Python's loops and branches.

`source` finds a function's text, `exits` turns its jumps into flags, and `desugaring` makes each
loop and branch call the `Flow`. That runs a body once on symbols, and `junctions` carry out of it
whatever it changed.
"""
