"""A history as JSON, and JSON as the rewrite that replays it."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from returns.result import Result

from loopfold.adt import Program, Refusal, Refused, Step
from loopfold.adt.refusal import refusing
from loopfold.translators import strategies
from loopfold.translators.rewrites import REWRITES
from loopfold.translators.rewrites.rewrite import Applied
from loopfold.translators.rewrites.within import within
from loopfold.translators.strategies.rules import Rule
from loopfold.translators.strategies.strategy import Rewrite

VERSION = 1
_TRAVERSALS = ("top_down", "bottom_up", "once", "innermost")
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
    lines = ",".join(f"\n  {_encoded(step)}" for step in steps)
    return f'{{"version": {VERSION}, "steps": [{lines}\n]}}\n'


def _encoded(step: Step) -> str:
    fields: dict[str, object] = {"name": step.name, "args": _as_json(step.args, step)}
    if not step.proved:
        fields["proved"] = False
    if step.tactic is not None:
        fields["tactic"] = step.tactic
    if step.fingerprints:
        fields["fingerprints"] = step.fingerprints
    return json.dumps(fields, ensure_ascii=False)


def _as_json(value: object, step: Step) -> object:
    match value:
        case None | str() | int() | float():
            return value
        case [*items]:
            return [_as_json(item, step) for item in items]
        case Step(name, (), fingerprints=[_]):
            return name
        case Step(name, args):
            return _as_json((name, *args), step)
    raise TypeError(f"the step {step} has an argument that JSON cannot hold")


@refusing
def load_schedule(text: str | bytes, *, rules: Iterable[Rule] | Mapping[str, Rule] = ()) -> Rewrite:
    """The rewrite that replays a dumped history, given the user's own `rules` that it names.

    Loading runs nothing. Each step is checked again when the rewrite is applied.

    >>> lf.load_schedule('{"version": 1, "steps": [{"name": "split", "args": ["i", 4]}]}').unwrap()
    seq(split('i', 4))
    """
    named = rules.items() if isinstance(rules, Mapping) else ((None, each) for each in rules)
    known = [(name or getattr(each, "__name__", ""), each) for name, each in named]
    if not all(isinstance(each, Rule) for _, each in known):
        raise Refused("rules must be made with @lf.rule")
    replayed = []
    for number, fields in enumerate(_listed_steps(text), 1):
        try:
            replayed.append(_decoded(fields, known))
        except Refused as refused:
            raise Refused(f"step {number} of the schedule: {refused}") from None
    return strategies.seq(*replayed)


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


def _decoded(fields: Any, rules: list[tuple[str, Rule]]) -> Rewrite:
    defaults = {"args": [], "proved": True, "tactic": None, "fingerprints": []}
    match defaults | fields if isinstance(fields, dict) else ():
        case {
            "name": str(name),
            "args": list(args),
            "proved": bool(proved),
            "tactic": str() | None as tactic,
            "fingerprints": list(fingerprints),
        }:
            _require_only(fields, "name", *defaults)
            rewrite = _Reader(rules, iter(fingerprints), proved).read([name, *args])
            is_plain = tactic is None and (proved or fingerprints)
            return rewrite if is_plain else AsWritten(rewrite, tactic, tuple(fingerprints))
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


def _combines(name: str, parts: list[Any], depth: int) -> bool:
    """Whether this is a combinator. Only a traversal makes a step of its own."""
    if name in _TRAVERSALS:
        return len(parts) == 1
    takes_one = name in ("attempt", "repeat") and len(parts) == 1
    return depth > 0 and (takes_one or name in ("seq", "choice"))


@dataclass(frozen=True, slots=True)
class _Reader:
    """Reads one step, whose rules take the fingerprints in turn."""

    rules: list[tuple[str, Rule]]
    fingerprints: Iterator[str]
    proved: bool

    def read(self, spelled: Any, depth: int = 0) -> Rewrite:
        if depth > _DEEPEST_STRATEGY:
            raise Refused(f"strategies are nested more than {_DEEPEST_STRATEGY} deep")
        match [spelled] if isinstance(spelled, str) else spelled:
            case ["within", str(loop), inner]:
                return within(loop, self.read(inner, depth + 1))
            case [str(name), *args] if self.proved:
                return _built_in(name, args)
            case ["InlineTranslator"]:
                raise Refused("an InlineTranslator cannot be replayed, as no file holds its view")
            case [str(name), *parts] if _combines(name, parts, depth) and name != spelled:
                combinator: Callable[..., Rewrite] = getattr(strategies, name)
                return combinator(*(self.read(part, depth + 1) for part in parts))
            case [str(name), *args]:
                return self._rule(name, args)
        raise Refused(f"{spelled!r} is not a strategy over rules")

    def _rule(self, name: str, args: list[Any]) -> Rule:
        namesakes = {each.function: each for called, each in self.rules if called == name}
        if not namesakes:
            raise Refused(f"there is no rule named {name!r}; pass it in rules=")
        wanted = next(self.fingerprints, None)
        found = [each for each in namesakes.values() if wanted in (None, each.fingerprint)]
        if len(found) > 1:
            raise Refused(f"several rules are named {name!r}, and the step does not say which")
        if not found:
            raise Refused(
                f"the rule {name!r} in rules= is not the one that made this step; to replay it "
                'all the same, delete the "fingerprints" of the step'
            )
        replayed = found[0].given(args)
        if replayed.needs_arguments or len(args) not in (0, len(replayed.parameters)):
            raise Refused(f"{name} has bad arguments: {args!r}")
        return replayed


@dataclass(frozen=True, slots=True, repr=False)
class AsWritten(Rewrite):
    """A step that enters the history with the tactic and the fingerprints that its file gave it."""

    rewrite: Rewrite
    tactic: str | None
    fingerprints: tuple[str, ...]

    def __call__(self, tree: Any) -> Result[Any, Refusal]:
        result = self.rewrite(tree)
        return result.map(self._labelled) if isinstance(tree, Program) else result

    def __repr__(self) -> str:
        return repr(self.rewrite)

    def _labelled(self, program: Program) -> Program:
        *earlier, last = program.history
        last = replace(last, tactic=self.tactic, fingerprints=self.fingerprints)
        return replace(program, history=(*earlier, last))
