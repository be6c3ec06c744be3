"""Why a trace ended, in the user's terms: their own line, the cause, and what to change."""

import dis
import linecache
import re
import sys
import sysconfig
import traceback
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import TracebackType

from loopfold.adt import Refusal, Refused
from loopfold.tracing.bytecode import unmasked
from loopfold.tracing.control.syntax import FLOW

_PACKAGE = str(Path(__file__).parents[1])
_STANDARD = sysconfig.get_path("stdlib")
_INNER_NAMES = re.compile(
    r"\b(Tracer|Picked|Number|Either|Growing|ObjectStandIn|Built|Super|Log|FixedSet|NumPyName"
    r"|View|Selection|Iteration|Recording|_[A-Z]\w+)\b|<locals>|\b_\w+\(\)|loopfold\.tracing"
)
_BY_ACCIDENT = (TypeError, AttributeError, KeyError, AssertionError, StopIteration)
"""The errors that a stand-in causes in code that does not expect one."""
_ADVICE = {
    "a mask selects": "np.where would keep the shape",
    "needs the values|Python needs": "leave it to NumPy's functions, or do it in the caller",
    "assigns to the (global|nonlocal)": "keep the value in an attribute or a dictionary",
    "has the type|has no type|has a type": "convert it with astype",
    "is not aligned|overlaps itself": "pass a copy",
    "`try`": "put the `try` in the caller",
    "^it (calls|reads|imports) ": "do that in the caller, and pass in the result",
    "": "move that out of the jitted function",
}


def refusal_for(error: Exception, home: str | None) -> Refusal:
    """An error on stand-ins as a Refusal. `home` is the file of the jitted function."""
    steps, step = list[TracebackType](), error.__traceback__
    while step is not None:
        steps, step = [*steps, step], step.tb_next
    copied = [step for step in steps if FLOW in step.tb_frame.f_globals]
    own = [step for step in copied if _is_users(_file(step), home)]
    refusal = error.refusal if isinstance(error, Refused) else Refusal(reason="")
    is_placed = refusal.file is not None and _is_users(refusal.file, home)
    if own and not is_placed:
        refusal = replace(refusal, file=_file(own[-1]), line=own[-1].tb_lineno)
    elif not is_placed:
        refusal = replace(refusal, file=None, line=None)
    later = copied[copied.index(own[-1]) + 1 :] if own and not is_placed else []
    if any(not _file(step).startswith("<") for step in later):
        reason = f"it calls a library that cannot be traced, in {_quoted(own[-1])}"
    elif isinstance(error, Refused) and not _INNER_NAMES.search(refusal.reason):
        reason = unmasked(refusal.reason)
    elif not isinstance(error, Refused) and _is_meant(error, steps[-1]):
        return replace(refusal, step="trace", reason=unmasked(f"{type(error).__name__}: {error}"))
    else:
        reason = f"{_quoted(own[-1]) if own else 'it'} is not traced{_keyword(error, own)}"
    return replace(refusal, step="trace", reason=with_advice(reason))


def users_place() -> tuple[str | None, int | None]:
    """The file and the line that the traced function has reached."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if FLOW in frame.f_globals and _is_users(frame.f_code.co_filename, ""):
            return frame.f_code.co_filename, line
    return None, None


def with_advice(reason: str) -> str:
    """A cause, and what to change unless it says so already."""
    advice = next(text for pattern, text in _ADVICE.items() if re.search(pattern, reason))
    return reason if "; " in reason else f"{reason}; {advice}"


def _file(step: TracebackType) -> str:
    return step.tb_frame.f_code.co_filename


def _is_users(file: str, home: str | None) -> bool:
    """Installed code is a library's, unless the jitted function is installed too."""
    if file == home or home is None:
        return True
    if file.startswith(("<string>", "<frozen ", _PACKAGE)):
        return False
    folder, installed, rest = file.replace("\\", "/").rpartition("-packages/")
    if installed:
        return home.replace("\\", "/").startswith(f"{folder}{installed}{rest.partition('/')[0]}/")
    return not file.startswith(_STANDARD)


def _is_meant(error: Exception, last: TracebackType) -> bool:
    """Whether real values would cause the same error, as far as can be told."""
    if _INNER_NAMES.search(str(error)):
        return False
    code = last.tb_frame.f_code
    is_raised = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    is_ours = FLOW in last.tb_frame.f_globals or _file(last).startswith(_PACKAGE)
    return (is_raised and is_ours) or not isinstance(error, _BY_ACCIDENT)


def _source(step: TracebackType) -> str:
    """The expression that a frame was working on, if its text is at hand."""
    positions = islice(step.tb_frame.f_code.co_positions(), step.tb_lasti // 2, None)
    first, last, start, end = next(positions)
    lines = [linecache.getline(_file(step), n).encode() for n in range(first or 0, (last or 0) + 1)]
    text = b"".join([*lines[:-1], lines[-1][:end]] if lines else [])[start:]
    return " ".join(text.decode(errors="replace").split())


def _quoted(step: TracebackType) -> str:
    text = _source(step)
    return f"`{text if len(text) <= 60 else text[:57] + '...'}`" if text else "this line"


def _keyword(error: Exception, own: list[TracebackType]) -> str:
    found = re.search(r"keyword argument '(\w+)'", str(error))
    return f" with {found[1]}=" if found and own and found[1] in _source(own[-1]) else ""
