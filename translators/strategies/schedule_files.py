"""A history as JSON, and JSON as the rewrite that replays it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from returns.result import Result

from loopfold.adt import Program, Refusal, Refused, Step
from loopfold.adt.refusal import refusing
from loopfold.translators.rewrites import REWRITES
from loopfold.translators.rewrites.rewrite import Applied, Rewrite
from loopfold.translators.strategies.combinators import Attempt, Choice, Local, Repeat, Seq
from loopfold.translators.strategies.rules import Rule, Traversal

VERSION = 1
_COMBINATORS = {each.name: each for each in (Seq, Choice, Attempt, Repeat)}
_DEEPEST_STRATEGY = 32


def dump_schedule(history: Iterable[Step]) -> str:
    """The steps of `program.history` as JSON, one a line.

    >>> p = lf.parse("def f(A: InOut[i32[8]]):\\n  for i in range(8): A[i] += 1").unwrap()
    >>> print(lf.dump_schedule(lf.split("i", 4)(p).unwrap().history))
    {"version": 1, "steps": [
      {"name": "split", "args": ["i", 4]}
    ]}
    """
    steps = list(history) if isinstance(history, Iterable) else [history]
    if not all(isinstance(step, Step) for step in steps):
        raise TypeError("dump_schedule takes a history, such as program.history")
    lines = ",".join(f"\n  {json.dumps(_encoded(step), ensure_ascii=False)}" for step in steps)
    return f'{{"version": {VERSION}, "steps": [{lines}\n]}}\n'


def _encoded(step: Step) -> dict[str, object]:
    fields: dict[str, object] = {"name": step.name, "args": step.args}
    if not step.proved:
        fields["proved"] = False
    if step.tactic is not None:
        fields["tactic"] = step.tactic
    return fields


@refusing
def load_schedule(text: str | bytes, *, rules: Iterable[Rule] | Mapping[str, Rule] = ()) -> Rewrite:
    """The rewrite that replays a dumped history, given the user's own `rules` that it names.

    Loading runs nothing. Each step is checked again when the rewrite is applied.

    >>> lf.load_schedule('{"version": 1, "steps": [{"name": "split", "args": ["i", 4]}]}').unwrap()
    seq(split('i', 4))
    """
    known = dict(rules) if isinstance(rules, Mapping) else {repr(each): each for each in rules}
    if not all(isinstance(each, Rule) for each in known.values()):
        raise Refused("rules must be made with @lf.rule")
    replayed = []
    for number, fields in enumerate(_listed_steps(text), 1):
        try:
            replayed.append(_decoded(fields, known))
        except Refused as refused:
            raise Refused(f"step {number} of the schedule: {refused}") from None
    return Seq(tuple(replayed))


def _listed_steps(text: str | bytes) -> list[Any]:
    if not isinstance(text, str | bytes):
        raise Refused(f"a schedule is JSON text, not {type(text).__name__}")
    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except json.JSONDecodeError as error:
        reason = f"the schedule is not JSON: {error.msg}"
        raise Refused(Refusal(reason=reason, line=error.lineno, column=error.colno)) from None
    except (ValueError, RecursionError) as error:
        raise Refused(f"the schedule is not JSON: {error}") from None
    if not isinstance(document, dict) or "version" not in document:
        raise Refused('a schedule is an object with a "version" and a list of "steps"')
    if type(version := document["version"]) is not int or version != VERSION:
        raise Refused(f"the schedule has version {version!r}, and this loopfold reads {VERSION}")
    _require_only(document, "version", "steps")
    if not isinstance(steps := document.get("steps"), list):
        raise Refused('a schedule needs a list of "steps"')
    return steps


def _require_only(fields: Mapping[str, Any], *allowed: str) -> None:
    if unknown := [name for name in fields if name not in allowed]:
        raise Refused(f"the field {unknown[0]!r} is not one of {', '.join(allowed)}")


def _decoded(fields: Any, rules: Mapping[str, Rule]) -> Rewrite:
    match {"args": [], "proved": True, "tactic": None} | fields if isinstance(fields, dict) else ():
        case {
            "name": str(name),
            "args": list(args),
            "proved": bool(proved),
            "tactic": str() | None as tactic,
        }:
            _require_only(fields, "name", "args", "proved", "tactic")
            rewrite = _built_in(name, args) if proved else _own(name, args, rules)
            return rewrite if tactic is None else ChosenBy(rewrite, tactic)
    raise Refused('a step is an object such as {"name": "split", "args": ["i", 4]}')


def _built_in(name: str, args: list[Any]) -> Rewrite:
    if name not in REWRITES:
        close = get_close_matches(name, REWRITES, n=1)
        hint = f"; did you mean {close[0]!r}?" if close else ""
        raise Refused(f"there is no rewrite named {name!r}{hint}")
    try:
        rewrite = REWRITES[name](*args)
        assert isinstance(rewrite, Applied)
        rewrite.check_arguments()
    except (TypeError, Refused) as error:
        raise Refused(f"{name} has bad arguments: {error}") from None
    return rewrite


def _own(name: str, args: list[Any], rules: Mapping[str, Rule]) -> Rewrite:
    match name, args:
        case _, []:
            return _local(name, rules, 0)
        case "top_down" | "bottom_up", [spelled]:
            return Traversal(name, _local(spelled, rules, 0))
    raise Refused(f"{name} has bad arguments: {args!r}")


def _local(spelled: Any, rules: Mapping[str, Rule], depth: int) -> Local:
    if depth > _DEEPEST_STRATEGY:
        raise Refused(f"strategies are nested more than {_DEEPEST_STRATEGY} deep")
    match spelled:
        case str() if spelled in rules:
            return rules[spelled]
        case str():
            raise Refused(f"there is no rule named {spelled!r}; pass it in rules=")
        case ["seq" | "choice" as name, *_] | ["attempt" | "repeat" as name, _]:
            return _COMBINATORS[name](tuple(_local(part, rules, depth + 1) for part in spelled[1:]))
    raise Refused(f"{spelled!r} is not a strategy over rules")


@dataclass(frozen=True, slots=True, repr=False)
class ChosenBy(Rewrite):
    """A step that the history credits to a tactic."""

    rewrite: Rewrite
    tactic: str

    def __call__(self, program: Program) -> Result[Program, Refusal]:
        return self.rewrite(program).map(self._credited)

    def __repr__(self) -> str:
        return repr(self.rewrite)

    def _credited(self, program: Program) -> Program:
        *earlier, last = program.history
        return replace(program, history=(*earlier, replace(last, tactic=self.tactic)))
