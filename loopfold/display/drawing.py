"""SVG that reads on a light page and a dark one: dark words on pale shapes, and mid-tone lines."""

from base64 import b64encode
from cmath import phase, rect
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from loopfold.display.picture import FONT, GREY, Picture

INK, PAPER, EMPTY, RED = "#1f2328", "#e6eaef", "#8080802a", "#e5484d"
PALE_BLUE, PALE_ORANGE, PALE_PURPLE = "#a9d1fb", "#fbc98e", "#d9bdf5"
CELL = 40

# A point is x + yj, with y downwards.
Point = complex


def text_width(text: str, size: int = 12) -> float:
    """The room that a text takes."""
    return 0.61 * size * len(text)


def label(at: Point, text: str, colour: str = GREY, size: int = 12, anchor: str = "middle") -> str:
    """A text whose middle, start or end is at a point."""
    printable = "".join(c if c.isprintable() else "?" for c in text)
    style = f'fill="{colour}"' + (f' font-size="{size}"' if size != 12 else "")
    style += f' text-anchor="{anchor}"' if anchor != "middle" else ""
    y = at.imag + 0.35 * size
    return f'<text x="{at.real:.0f}" y="{y:.0f}" {style}>{escape(printable)}</text>'


def box(centre: Point, width: float, height: float, fill: str) -> str:
    """A rounded rectangle."""
    place = f'x="{centre.real - width / 2:.0f}" y="{centre.imag - height / 2:.0f}"'
    return f'<rect {place} width="{width:.0f}" height="{height:.0f}" rx="4" fill="{fill}"/>'


def spelled(*points: Point) -> str:
    """Points as a path spells them."""
    return " ".join(f"{round(p.real, 1):g},{round(p.imag, 1):g}" for p in points)


def stroke(path: str, colour: str, dashes: str = "") -> str:
    """A line along a path."""
    dashed = f' stroke-dasharray="{dashes}"' if dashes else ""
    return f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.5"{dashed}/>'


def arrowhead(tip: Point, direction: Point, colour: str, size: float = 8) -> str:
    """A triangle that points in a direction."""
    corners = (tip - rect(size, phase(direction) + turn) for turn in (-0.45, 0.45))
    return f'<path d="M{spelled(tip, *corners)}z" fill="{colour}"/>'


def document(shapes: Iterable[str], width: float, height: float) -> str:
    """Shapes as the text of an SVG file."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="{FONT}" font-size="12" '
        f'text-anchor="middle">{"".join(shapes)}</svg>'
    )


def image(shapes: Iterable[str], width: float, height: float, text: str) -> Picture:
    """Shapes as an `img`, which viewers keep where they drop inline SVG."""
    svg = document(shapes, width, height)
    source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    return Picture(f'<img src="{source}" alt="{escape(text)}" style="max-width:100%">', text)


class Grid(NamedTuple):
    """Cells under a title, with a label for each row and column."""

    title: str
    rows: Sequence[str]
    columns: Sequence[str]

    def centre(self, row: int, column: int) -> Point:
        """The middle of a cell."""
        margin = max(map(text_width, self.rows), default=0)
        left = margin + 6 if margin else 0
        return complex(left + (column + 0.5) * self._pitch, 40 + (row + 0.5) * CELL)

    def cell(self, row: int, column: int, fill: str) -> str:
        """A cell's shape."""
        return box(self.centre(row, column), self._pitch - 2, CELL - 2, fill)

    def picture(self, shapes: Iterable[str], text: str) -> Picture:
        """The title and the labels, around some shapes."""
        end = self.centre(len(self.rows) - 1, len(self.columns) - 1)
        width = max(end.real + self._pitch / 2, text_width(self.title, 13))
        return image([*self._labels(), *shapes], width + 2, end.imag + CELL / 2 + 2, text)

    @property
    def _pitch(self) -> float:
        return max([CELL, *(text_width(name) + 6 for name in self.columns)])

    def _labels(self) -> Iterator[str]:
        yield label(10j, self.title, size=13, anchor="start")
        for row, name in enumerate(self.rows):
            yield label(self.centre(row, 0) - self._pitch / 2 - 4, name, anchor="end")
        for column, name in enumerate(self.columns):
            yield label(self.centre(0, column) - (CELL / 2 + 9) * 1j, name)
