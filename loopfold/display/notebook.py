"""Teaching IPython to draw values that know nothing of it."""

import sys

from returns.result import Failure, Success

from loopfold.adt import Program, Refusal, Refused
from loopfold.display.graphs import graph
from loopfold.display.listings import code
from loopfold.display.refusals import refusal
from loopfold.translators.analyses.graphs.graph import Graph


def show_in_ipython() -> None:
    """In a running IPython, give a cell's last value a picture. Elsewhere, do nothing."""
    ipython = sys.modules.get("IPython")
    if ipython and (shell := ipython.get_ipython()):
        for kind in (Program, Refusal, Graph, Success, Failure):
            shell.display_formatter.formatters["text/html"].for_type(kind, _html)


def _html(value: object) -> str | None:
    """None leaves the value to its repr, as for a Result that is someone else's."""
    match value:
        case Program() as program:
            return code(program).html
        case Refusal():
            return refusal(value).html
        case Graph():
            try:
                return graph(value).html
            except Refused:
                return None
        case Success(inner) | Failure(inner):
            return _html(inner)
    return None
