"""Running a function that cannot be traced whole.

`outlining` rewrites it so that each statement first asks whether to run. The `Plan` answers no if
it has just run a stretch of statements as a kernel. All others run in Python, in their turn and
in the function's own frame, so effects, errors and tracebacks need no care.
"""
