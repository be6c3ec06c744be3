"""Highlighted code, line by line."""

from collections.abc import Iterable
from html import escape
from itertools import groupby
from typing import NamedTuple

from returns.result import Result

from loopfold.adt import DType, Expr, Stmt
from loopfold.adt.printer import show
from loopfold.adt.refusal import accepted
from loopfold.adt.statements import LOOP_KINDS
from loopfold.display.arguments import ProgramOrResult
from loopfold.display.picture import BLUE, FONT, GREEN, GREY, ORANGE, PURPLE, Picture

_BY_TOKEN = {
    "Token.Keyword.Type": GREEN,
    "Token.Keyword": PURPLE,
    "Token.Operator.Word": PURPLE,
    "Token.Literal": BLUE,
    "Token.Comment": GREY,
}
_BY_WORD = {
    **dict.fromkeys([*DType, "Out", "InOut", "Strided"], GREEN),
    **{kind.partition(".")[0]: ORANGE for kind in LOOP_KINDS if kind != "serial"},
}
_BOX = (
    "margin:4px 0;padding:8px 0;background:rgba(128,128,128,0.08);color:inherit;border-radius:4px;"
    f"font-family:{FONT};font-size:13px;line-height:1.45;white-space:pre;overflow-x:auto;"
    "scrollbar-color:#80808080 transparent"
)


class Line(NamedTuple):
    """A line of a listing, and the colour behind it."""

    html: str
    text: str
    background: str = ""

    def marked(self, sign: str, background: str = "") -> "Line":
        """The line with a sign in the margin."""
        return Line(f"{escape(sign)} {self.html}", f"{sign} {self.text}", background)


def code(source: ProgramOrResult | Stmt | Expr | str, language: str = "python") -> Picture:
    """A program, a part of one or any text, highlighted.

    `language` is a name that Pygments knows, such as "llvm" or "cuda" for a `kernel.source`.
    """
    given = accepted(source) if isinstance(source, Result) else source
    return listing(highlighted(given if isinstance(given, str) else show(given), language))


def highlighted(text: str, language: str = "python") -> list[Line]:
    """Each line of a text, in colour."""
    from pygments.lexers import get_lexer_by_name  # Only those who draw wait for it to load.

    tokens = get_lexer_by_name(language, stripnl=False).get_tokens(text.rstrip("\n"))
    lines: list[list[tuple[str, str]]] = [[]]
    for token, words in tokens:
        colour = _colour(str(token), words)
        first, *others = words.split("\n")
        lines[-1].append((colour, first))
        lines += [[(colour, other)] for other in others]
    return [coloured(*pieces) for pieces in lines[:-1]]


def _colour(token: str, word: str) -> str:
    by_token = (colour for prefix, colour in _BY_TOKEN.items() if token.startswith(prefix))
    return next(by_token, _BY_WORD.get(word, ""))


def coloured(*pieces: tuple[str, str]) -> Line:
    """A line made of pairs of a colour, or "" for the page's own, and a text."""
    html = ""
    for colour, run in groupby(pieces, key=lambda piece: piece[0]):
        text = escape("".join(text for _, text in run))
        html += f'<span style="color:{colour}">{text}</span>' if colour and text else text
    return Line(html, "".join(text for _, text in pieces))


def listing(lines: Iterable[Line]) -> Picture:
    """Lines in a box."""
    html, text = "", []
    for background, run in groupby(lines, key=lambda line: line.background):
        group = list(run)
        behind = f";background:{background}" if background else ""
        inner = "".join(f"{line.html}\n" for line in group)
        html += f'<span style="display:block;padding:0 12px{behind}">{inner}</span>'
        text += [line.text.rstrip() for line in group]
    widest = f'<span style="display:inline-block;min-width:100%">{html}</span>'
    return Picture(f'<pre style="{_BOX}">{widest}</pre>', "\n".join(text))
