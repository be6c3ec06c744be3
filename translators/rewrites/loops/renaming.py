"""Giving a loop or a temporary another name."""

from dataclasses import replace

from loopfold.adt import Alloc, Body, Program, Refused, Var
from loopfold.adt.printer import is_usable_name
from loopfold.translators.analyses.sites import (
    find_alloc,
    find_loop,
    names_a_loop,
    onwards,
    siblings,
    sites_along,
    splice,
)
from loopfold.translators.analyses.variables import Table, defined_in, replaced
from loopfold.translators.rewrites.editing.scopes import signature_names
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def rename(program: Program, old: str, new: str) -> Program:
    """Rename a loop or a temporary, so that later steps can tell it from its namesakes.

    >>> p = lf.parse('''
    ... def f(A: InOut[f32[N]]):
    ...     for i in range(N):
    ...         A[i] += 1.0
    ...     for i in range(N):
    ...         A[i] *= 2.0
    ... ''').unwrap()
    >>> print(lf.rename("i#1", "k")(p).unwrap())
    def f(A: InOut[f32[N]]):
        for i in range(N):
            A[i] += 1.0
        for k in range(N):
            A[k] *= 2.0

    Refuses a parameter or a size, and a name that is in use anywhere that the old one is in sight.
    Where a loop and a temporary share a name, it means the loop.
    """
    if not is_usable_name(new):
        raise Refused(f"{new!r} cannot be used as a name")
    if old.strip() in signature_names(program):
        raise Refused(f"{old} is part of the signature, and callers know it by that name")
    table: Table
    if names_a_loop(program, old):
        site = find_loop(program, old)
        scope, table = [site.statement], {site.loop.var: Var(new)}
    else:
        try:
            site = find_alloc(program, old)
        except Refused as refused:
            raise Refused(f"no loop is called {old!r}, and {refused}") from None
        scope = [each.statement for each in onwards(program, site)]
        table = {site.alloc.tensor: replace(site.alloc.tensor, name=new)}
    earlier = (
        neighbour.statement
        for holder in sites_along(program, site.path)
        for neighbour in siblings(program, holder)
        if neighbour.path < holder.path and isinstance(neighbour.statement, Alloc)
    )
    near = {named for s in (*earlier, *scope) for named in defined_in(s)} - table.keys()
    near |= {loop.var for loop in site.loops}
    if new in {*signature_names(program), *(named.name for named in near)}:
        raise Refused(f"the name {new} is already in use there")
    return splice(program, site.path, replaced(Body(scope), table).statements, len(scope))
