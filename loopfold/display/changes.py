"""What one rewrite changed, and what each step of a schedule did."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from html import escape
from zlib import crc32

from returns.result import Failure

from loopfold.adt import Program, Refused
from loopfold.adt.refusal import accepted
from loopfold.display.arguments import ProgramOrResult, as_program, chosen_sizes, settings
from loopfold.display.counting import DEFAULT_SIZE, costs
from loopfold.display.listings import Line, code, highlighted, listing
from loopfold.display.picture import GREY, Picture, column, note
from loopfold.display.refusals import refusal
from loopfold.translators.rewrites import Rewrite
from loopfold.translators.schedule_files import dump_schedule, load_schedule
from loopfold.translators.strategies.rules import Rule
from loopfold.translators.strategies.strategy import require_strategy

_REMOVED, _ADDED = "rgba(248,81,73,0.16)", "rgba(46,160,67,0.18)"
_MOVED = "rgba(56,139,253,0.10)"


def diff(before: ProgramOrResult, after: ProgramOrResult | Rewrite) -> Picture:
    """The lines that a rewrite removed and added, or its refusal.

    `after` is a program, a Result, or a rewrite to apply to `before`. A line that only moved in or
    out has > or < beside it.

    >>> p = lf.parse("def f(A: InOut[i32[8]]):\\n  for i in range(8): A[i] += 1").unwrap()
    >>> print(diff(p, lf.vectorize("i")))
      def f(A: InOut[i32[8]]):
    -     for i in range(8):
    +     for i in vector(8):
              A[i] += 1
    """
    before = as_program(before)
    outcome = _outcome(before, after, "diff")
    if isinstance(outcome, Failure):
        return refusal(outcome, before)
    if as_program(outcome) == before:
        return column(code(before), note("Nothing changed."))
    return listing(_changed_lines(highlighted(str(before)), highlighted(str(as_program(outcome)))))


def _outcome(start: Program, end: ProgramOrResult | Rewrite, user: str) -> ProgramOrResult:
    if isinstance(end, Program) or not callable(end):
        return end
    require_strategy(end, user)
    return end(start)


def _changed_lines(old: list[Line], new: list[Line]) -> Iterator[Line]:
    was, now = ([line.text.strip() for line in lines] for lines in (old, new))
    blocks = SequenceMatcher(None, was, now, autojunk=False).get_opcodes()
    for kind, old_start, old_stop, new_start, new_stop in blocks:
        if kind == "equal":
            for kept, line in zip(old[old_start:old_stop], new[new_start:new_stop], strict=True):
                moved = len(line.text) - len(kept.text)
                yield line.marked(">" if moved > 0 else "<", _MOVED) if moved else line.marked(" ")
        else:
            yield from (line.marked("-", _REMOVED) for line in old[old_start:old_stop])
            yield from (line.marked("+", _ADDED) for line in new[new_start:new_stop])


def history(
    start: ProgramOrResult,
    end: ProgramOrResult | Rewrite,
    sizes: Mapping[str, int] | None = None,
    rules: Iterable[Rule] = (),
) -> Picture:
    """Each step from `start` to `end` as a page that holds its diff, with its `costs` beside it.

    `end` is a program that was scheduled from `start`, or a rewrite to apply to it. The steps are
    replayed, so pass your own that are among them as `rules`. A size that is not given is 64.
    """
    start, rules = as_program(start), tuple(rules)
    values = chosen_sizes(start, sizes, DEFAULT_SIZE)
    outcome = _outcome(start, end, "history")
    if isinstance(outcome, Failure):
        return refusal(outcome, start)
    end, done = as_program(outcome), len(start.history)
    if end.history[:done] != start.history:
        raise Refused("the second program's history does not continue the first's")
    pages, program = [("start", _figures(start, sizes), code(start))], start
    for number, step in enumerate(end.history[done:], 1):
        replay = accepted(load_schedule(dump_schedule([step]), rules=rules))
        before, program = program, accepted(replay(program))
        title = f"{number}. {step}{'' if step.proved else ', not proved'}"
        pages.append((title, _figures(program, sizes), diff(before, program)))
    if program != end:
        raise Refused("the steps in the second program's history do not make it from the first")
    return column(_pages(pages), *([note(f"Counted with {settings(values)}.")] if values else []))


def _figures(program: Program, sizes: Mapping[str, int] | None) -> str:
    try:
        return str(costs(program, sizes))
    except Refused as refused:
        return f"not counted: {refused}"


def _pages(pages: list[tuple[str, str, Picture]]) -> Picture:
    """`details` of one name close each other, which gives paging without a script."""
    text = "\n\n".join(f"{title}: {figures}\n{page}" for title, figures, page in pages)
    name = f"loopfold-{crc32(text.encode()):x}"
    html = "".join(
        f'<details name="{name}"{" open" * (number == len(pages))} '
        'style="clear:both;border-top:1px solid rgba(128,128,128,0.3);padding:3px 0">'
        '<summary style="display:list-item;cursor:pointer">'
        f'<code style="background:none;color:inherit">{escape(title)}</code> '
        f'<span style="float:right;color:{GREY}">{escape(figures)}</span>'
        f'</summary><div style="clear:both">{page.html}</div></details>'
        for number, (title, figures, page) in enumerate(pages, 1)
    )
    return Picture(f'<div style="max-width:900px">{html}</div>', text)
