"""A picture as a value, and ways to put several together.

Viewers drop scripts and style sheets from a notebook that they did not run, so there are none. Each
style is inline, and the markup reads without it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest

# Each has a contrast of about 4 against both white and black, since the theme is not known.
GREY, BLUE, GREEN, ORANGE, PURPLE = "#767e89", "#2f7fdb", "#25904f", "#c4650f", "#a35fd6"
FONT = "ui-monospace,Menlo,Consolas,DejaVu Sans Mono,monospace"


@dataclass(frozen=True, slots=True, repr=False)
class Picture:
    """Something to look at. Jupyter shows its `html`, and `print` its `text`."""

    html: str
    text: str

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self.html


def paragraph(text: str, style: str = "") -> Picture:
    """Plain words."""
    # The class keeps MathJax from reading a user's dollar signs.
    opening = f'<div class="mathjax_ignore" style="margin:4px 0;white-space:pre-wrap;{style}">'
    return Picture(f"{opening}{escape(text)}</div>", text)


def note(text: str) -> Picture:
    """A caption."""
    return paragraph(text, f"color:{GREY}")


def column(*pictures: Picture) -> Picture:
    """Pictures one below another."""
    html = "".join(picture.html for picture in pictures)
    return Picture(f"<div>{html}</div>", "\n".join(p.text for p in pictures if p.text))


def row(*pictures: Picture, titles: Sequence[str] = ()) -> Picture:
    """Pictures side by side, each under its title. They wrap where the page is narrow.

    >>> print(row(lf.display.code("a = 1"), lf.display.code("b = 2"), titles=["one", "two"]))
    one      two
    a = 1    b = 2
    """
    for picture in pictures:
        if not isinstance(picture, Picture):
            raise TypeError(f"row takes Pictures, not {type(picture).__name__}")
    if titles:
        if isinstance(titles, str) or len(titles) != len(pictures):
            raise ValueError(f"row needs a list of {len(pictures)} titles, one for each picture")
        headings = (paragraph(str(title), "font-weight:bold") for title in titles)
        pictures = tuple(map(column, headings, pictures))
    cell = (
        '<div style="display:inline-block;vertical-align:top;max-width:100%;margin:0 24px 4px 0">'
    )
    html = "".join(f"{cell}{picture.html}</div>" for picture in pictures)
    columns = [picture.text.splitlines() for picture in pictures]
    widths = [max(map(len, lines), default=0) for lines in columns]
    rows = zip_longest(*columns, fillvalue="")
    text = "\n".join("    ".join(map(str.ljust, parts, widths)).rstrip() for parts in rows)
    return Picture(f"<div>{html}</div>", text)


def counted(number: int, noun: str) -> str:
    """Such as "1 load" and "1,024 loads"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
