"""Draw the README's picture: a softmax as it is traced, and after the automatic schedule."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import loopfold as lf
from loopfold.adt import Body, Map, Program
from loopfold.display.drawing import INK, arrowhead, box, document, label, spelled, stroke
from loopfold.display.listings import highlighted
from loopfold.display.picture import BLUE, counted

IMAGE = Path(__file__).resolve().parent.parent / "docs" / "images" / "fusion.svg"
SHAPE = (4096, 1024)
WIDTH, MIDDLE, TOP, LINE, PADDING, GAP = 330, 160, 44, 15, 6, 5
CARD = "#f3f5f8"
AS_TYPED = f'fill="{INK}" text-anchor="start" xml:space="preserve"'


def softmax(x):
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)


def picture() -> str:
    traced = lf.trace(softmax, np.empty(SHAPE, np.float32)).unwrap()
    fused = lf.auto_schedule("llvm")(traced).unwrap()
    height = max(_height(traced), _height(fused))
    middle = complex(WIDTH + MIDDLE / 2, TOP + height / 2)
    steps = list(dict.fromkeys(step.name for step in fused.history))
    shapes = [
        *_column(traced, f"As traced, with N = {SHAPE[0]}", 0, height),
        *_column(fused, "After fusion", WIDTH + MIDDLE, height),
        *(
            label(middle - 1j * (len(steps) - place) * (LINE + 2), name)
            for place, name in enumerate(steps)
        ),
        stroke(f"M{spelled(middle - 60, middle + 54)}", BLUE),
        arrowhead(middle + 60, 1, BLUE, 10),
    ]
    return document(shapes, 2 * WIDTH + MIDDLE, TOP + height) + "\n"


def _nests(program: Program) -> list[str]:
    """The text of each top-level loop, with the statements that lead up to it."""
    ends = [place + 1 for place, each in enumerate(program.body) if isinstance(each, Map)]
    return [str(Body(program.body[a:b])) for a, b in zip([0, *ends], ends, strict=False)]


def _card_height(text: str) -> int:
    return LINE * len(text.splitlines()) + 2 * PADDING


def _height(program: Program) -> int:
    return sum(_card_height(text) + GAP for text in _nests(program)) - GAP


def _column(program: Program, title: str, left: int, room: int) -> Iterator[str]:
    nests = _nests(program)
    held = lf.display.costs(program, {"N": SHAPE[0]}).temporary_bytes
    size = f"{held / 2**20:.0f} MiB" if held >= 2**20 else f"{held / 2**10:.0f} KiB"
    centre, y = left + WIDTH / 2, TOP + (room - _height(program)) // 2
    yield label(complex(centre, y - 34), title, BLUE, 15)
    yield label(complex(centre, y - 15), f"{counted(len(nests), 'nest')}, {size} of temporaries")
    for text in nests:
        yield box(complex(centre, y + _card_height(text) / 2), WIDTH, _card_height(text), CARD)
        for number, line in enumerate(highlighted(text)):
            spans = line.html.replace('span style="color:', 'tspan fill="').replace(
                "/span", "/tspan"
            )
            place = f'x="{left + 10}" y="{y + PADDING + LINE * number + 11}"'
            yield f"<text {place} {AS_TYPED}>{spans}</text>"
        y += _card_height(text) + GAP


if __name__ == "__main__":
    IMAGE.parent.mkdir(exist_ok=True)
    IMAGE.write_text(picture())
