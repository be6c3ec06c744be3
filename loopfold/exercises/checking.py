"""`check`, and the verdict that it gives."""

from dataclasses import dataclass
from html import escape
from typing import Any, Literal

from loopfold.display.picture import GREEN, GREY, ORANGE
from loopfold.exercises import (
    dependences,
    derivatives,
    fusion,
    generating,
    gpu,
    inlining,
    matmul,
    reductions,
    rules,
    tracing,
    trees,
)
from loopfold.exercises.judging import Checker, Unsolved, Wrong, of_schedule

CHECKERS: dict[str, Checker] = {
    "1.1": fusion.counted_accesses,
    "1.2": of_schedule(fusion.fused_whole),
    "1.3": fusion.traceable_limit,
    "2.1": trees.built_loop,
    "2.2": trees.loaded_names,
    "2.3": trees.longest_chain,
    "3.1": inlining.dropped_unread,
    "3.2": inlining.broken_by_aliasing,
    "3.3": inlining.careful_forward,
    "4.1": dependences.block_order,
    "4.2": dependences.parallel_loops,
    "4.3": of_schedule(dependences.all_vector),
    "4.4": of_schedule(dependences.tiled_in_time),
    "5.1": of_schedule(fusion.within_budget),
    "5.2": of_schedule(fusion.clean_inner_loop),
    "6.1": of_schedule(reductions.one_pass_by_rows),
    "6.2": reductions.online_softmax,
    "7.1": of_schedule(matmul.contiguous_inner_loop),
    "7.2": matmul.best_tile,
    "7.3": of_schedule(matmul.register_tiled),
    "8.1": rules.exact_reciprocal,
    "8.2": rules.adaptive_strategy,
    "8.3": rules.integer_flip,
    "9.1": of_schedule(gpu.coalesced_grid),
    "9.2": of_schedule(gpu.block_for_each_row),
    "9.3": of_schedule(gpu.turned_in_shared_memory),
    "10.1": tracing.recorded_division,
    "10.2": tracing.captured_branch,
    "10.3": tracing.carried_numbers,
    "11.1": generating.stack_code,
    "11.2": generating.three_address_code,
    "11.3": generating.statement_code,
    "12.1": derivatives.chain_rule,
    "12.2": derivatives.store_rule,
    "12.3": derivatives.fewest_states,
}

_LOOKS = {
    "right": ("✓ Right.", GREEN),
    "wrong": ("✗ Not quite.", ORANGE),
    "unsolved": ("○ Not yet.", GREY),
}


@dataclass(frozen=True, slots=True, repr=False)
class Verdict:
    """What a checker makes of an answer: a `status`, and a `message` that says why."""

    status: Literal["right", "wrong", "unsolved"]
    message: str

    def __repr__(self) -> str:
        return f"{_LOOKS[self.status][0]} {self.message}"

    def _repr_html_(self) -> str:
        heading, colour = _LOOKS[self.status]
        sentence, _, listing = self.message.partition("\n")
        below = f'<pre style="margin:6px 0">{escape(listing.strip())}</pre>' if listing else ""
        return (
            f'<div class="mathjax_ignore" style="border-left:4px solid {colour};padding:4px 10px">'
            f'<b style="color:{colour}">{heading}</b> {escape(sentence)}{below}</div>'
        )


def check(exercise: str, *answers: Any) -> Verdict:
    """Judge the answer to an exercise of the notebooks. A wrong or missing one raises nothing.

    >>> check("1.1", ..., ...).status
    'unsolved'
    >>> check("1.1", 3000, 1000).status
    'wrong'
    """
    if exercise not in CHECKERS:
        raise ValueError(f"there is no exercise {exercise!r}: choose from {', '.join(CHECKERS)}")
    try:
        if any(answer is ... for answer in answers):
            raise Unsolved
        return Verdict("right", CHECKERS[exercise](*answers))
    except Unsolved as unsolved:
        return Verdict("unsolved", unsolved.hint)
    except Wrong as wrong:
        return Verdict("wrong", str(wrong))
