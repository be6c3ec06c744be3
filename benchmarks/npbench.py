"""NPBench's NumPy kernels, unchanged, under `jit`, beside NumPy and NPBench's own numba ports.

The kernels are read from a checkout of github.com/spcl/npbench. Each contender runs in a forked
process of its own, so its first call includes its compiler's start-up, and not its import.
"""

import argparse
import importlib
import importlib.util
import json
import math
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

import loopfold as lf
from benchmarks.timing import Unfinished, in_a_child

# By the endings of their modules' names.
PORTS = {
    "n": "nopython",
    "np": "parallel",
    "npr": "prange",
    "o": "object",
    "op": "object parallel",
    "opr": "object prange",
}
_FEWEST_CALLS, _TURN_SECONDS, _LONG_SECONDS = 3, 0.2, 1


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("npbench").add_argument
    add("--npbench", type=Path, metavar="PATH", help="a checkout of NPBench")
    add("--preset", nargs="+", choices=("S", "M", "L", "paper"), default=["S"], help="input sizes")
    add("--kernels", type=lambda names: names.split(","), help="names, with commas between")
    add("--without", choices=("numba", "loopfold"), help="leave this contender out")
    add("--timeout", type=float, default=240, help="seconds for one contender on one kernel")
    add(
        "--peer-times",
        type=Path,
        metavar="JSON",
        help="for tuning: take the peers' times from this file, and add those that it lacks",
    )


@dataclass(frozen=True)
class Run:
    """One contender on one kernel, in seconds."""

    first: float = math.inf
    warm: float = math.inf
    wrong: bool = False
    unfinished: str = ""
    fell_back: str = ""
    in_python: bool = False
    """In whole or in part, with no warning: at a break, or where a kernel would be no faster."""

    @property
    def counts(self) -> bool:
        return not (self.wrong or self.unfinished)


@dataclass
class Kernel:
    info: dict[str, Any]
    preset: str

    def module(self, ending: str = "") -> str:
        folder = self.info["relative_path"].replace("/", ".")
        return f"npbench.benchmarks.{folder}.{self.info['module_name']}{ending}"

    def function(self, ending: str = "_numpy") -> Callable[..., Any]:
        return getattr(importlib.import_module(self.module(ending)), self.info["func_name"])

    @cached_property
    def inputs(self) -> dict[str, Any]:
        values = dict(self.info["parameters"][self.preset])
        if init := self.info.get("init"):
            initialise = getattr(importlib.import_module(self.module()), init["func_name"])
            made, names = initialise(*map(values.get, init["input_args"])), init["output_args"]
            values.update(zip(names, made if len(names) > 1 else [made], strict=True))
        return {name: values[name] for name in self.info["input_args"]}

    def call(self, function: Callable[..., Any]) -> tuple[float, list[Any], dict[str, Any]]:
        """The time of a call on fresh copies of the inputs, its results, and the copies."""
        copies = {name: np.copy(self.inputs[name]) for name in self.info["array_args"]}
        args = [copies.get(name, value) for name, value in self.inputs.items()]
        start = time.perf_counter()
        result = function(*args)
        seconds = time.perf_counter() - start
        several = isinstance(result, tuple | list)
        return seconds, list(result) if several else [] if result is None else [result], copies

    @cached_property
    def expected(self) -> tuple[list[Any], dict[str, Any]]:
        return self.call(self.function())[1:]

    def is_close(self, wanted: Any, got: Any) -> bool:
        """NPBench's rule: near in each element, or else near in the norm."""
        rtol, atol = self.info.get("rtol", 1e-5), self.info.get("atol", 1e-8)
        if np.array_equal(wanted, got) or np.allclose(wanted, got, rtol, atol, equal_nan=True):
            return True
        error = np.linalg.norm(wanted - got) / np.linalg.norm(wanted)
        return bool(error < self.info.get("norm_error", 1e-5))

    def validates(self, results: list[Any], copies: dict[str, Any]) -> bool:
        """What NPBench asks of a port."""
        wanted, written = self.expected
        return all(map(self.is_close, wanted, results)) and all(
            self.is_close(written[name], copies[name]) for name in self.info["output_args"]
        )

    def is_numpys(self, results: list[Any], copies: dict[str, Any]) -> bool:
        """What we ask of ourselves: NumPy's shapes and types too, and every argument."""
        wanted, written = self.expected
        forms = [[(np.shape(x), np.result_type(x)) for x in each] for each in (wanted, results)]
        pairs = [*wanted, *written.values()], [*results, *copies.values()]
        return forms[0] == forms[1] and all(map(self.is_close, *pairs))


def _timed(kernel: Kernel, function: Callable[..., Any], is_right: Callable[..., bool]) -> Run:
    """The first call, and the best of the later ones. The first two are checked."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", lf.FallbackWarning)
        times = []
        for _ in range(2):
            seconds, results, copies = kernel.call(function)
            times.append(seconds)
            if not is_right(results, copies):
                return Run(times[0], wrong=True)
        deadline = time.perf_counter() + _TURN_SECONDS
        fewest = _FEWEST_CALLS if times[1] < _LONG_SECONDS else 1
        while len(times) <= fewest or (fewest > 1 and time.perf_counter() < deadline):
            times.append(kernel.call(function)[0])
    causes = [str(each.message) for each in caught if each.category is lf.FallbackWarning]
    cause = causes[0].partition("plain NumPy: ")[2] if causes else ""
    return Run(times[0], min(times[1:]), fell_back=" ".join(cause.split()))


def _time_peer(kernels: list[Kernel], ending: str) -> list[Run]:
    """One compilation serves all sizes, so only the first has a first call."""
    warnings.simplefilter("ignore")
    first, *others = [_timed(each, each.function(ending), each.validates) for each in kernels]
    return [first, *(replace(run, first=math.inf) for run in others)]


def _time_ours(kernels: list[Kernel]) -> list[Run]:
    (kernel,) = kernels
    jitted, ran = lf.jit(kernel.function()), set()
    run = _timed(kernel, jitted, kernel.is_numpys)
    if run.counts and not run.fell_back:
        sys.setprofile(lambda frame, *_: ran.add(frame.f_code.co_filename))
        kernel.call(jitted)
        sys.setprofile(None)
    return [replace(run, in_python=kernel.function().__code__.co_filename in ran)]


def _runs(timer: Callable[..., list[Run]], kernels: list[Kernel], timeout: float) -> list[Run]:
    _ = [kernel.expected for kernel in kernels]  # Made once, here, for all of the children.
    try:
        return in_a_child(partial(timer, kernels), timeout)
    except Unfinished as why:
        return [Run(unfinished=str(why))] * len(kernels)


@dataclass
class Row:
    peers: dict[str, Run]
    ours: Run = Run(unfinished="left out")

    @property
    def ports(self) -> dict[str, Run]:
        return {name: run for name, run in self.peers.items() if name != "NumPy" and run.counts}

    @property
    def best_port(self) -> str | None:
        return min(self.ports, key=lambda name: self.ports[name].warm, default=None)

    @property
    def fastest_peer(self) -> float:
        return min((run.warm for run in self.peers.values()), default=math.inf)


def _fill(rows: list[Row], kernels: list[Kernel], options: argparse.Namespace) -> None:
    """Measure what the rows lack. They are of one kernel, at each size."""
    endings = {"NumPy": "_numpy"}
    if options.without != "numba":
        importlib.import_module("numba")  # Once, for all of the children.
        endings |= {name: f"_numba_{ending}" for ending, name in PORTS.items()}
    for name, ending in endings.items():
        is_known = all(name in row.peers for row in rows)
        if not is_known and importlib.util.find_spec(kernels[0].module(ending)):
            runs = _runs(partial(_time_peer, ending=ending), kernels, options.timeout)
            for row, run in zip(rows, runs, strict=True):
                row.peers[name] = run
    if options.without != "loopfold":
        for row, kernel in zip(rows, kernels, strict=True):
            (row.ours,) = _runs(_time_ours, [kernel], options.timeout)


def _cell(number: float, digits: int = 2) -> str:
    return f"{number:.{digits}f}" if 0 < number < math.inf else ""


def _print_row(name: str, row: Row) -> None:
    numpy, port, ours = row.peers["NumPy"], row.ports.get(row.best_port, Run()), row.ours
    left = "some or all runs in Python, with no warning" if ours.in_python else ""
    cells = [
        name,
        *(_cell(run.warm * 1e3) for run in (numpy, port, ours)),
        *(_cell(peer / ours.warm) for peer in (numpy.warm, row.fastest_peer)),
        *(_cell(run.first) for run in (port, ours)),
        row.best_port or "",
        "WRONG" if ours.wrong else ours.unfinished or ours.fell_back or left,
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def _counted(names: Iterable[str]) -> str:
    names = list(names)
    return f"{len(names)} ({', '.join(names)})" if names else "0"


def _print_summary(rows: dict[str, Row]) -> None:
    ours = {name: row.ours for name, row in rows.items()}
    done = {name: row for name, row in rows.items() if row.ours.counts}
    print(f"- Wrong: {_counted(name for name, run in ours.items() if run.wrong)}.")
    print(f"- Unfinished: {_counted(name for name, run in ours.items() if run.unfinished)}.")
    compiled = sum(not row.ours.fell_back for row in done.values())
    left = _counted(name for name, run in ours.items() if run.in_python)
    print(f"- With no fall-back: {compiled} of {len(rows)}.")
    print(f"- Of those, some or all runs in Python in {left}.")
    peers = {f"{name} {x}": run for name, row in rows.items() for x, run in row.peers.items()}
    lost = _counted(name for name, run in peers.items() if not run.counts)
    print(f"- Peers that fail, run out of time or do not validate: {lost}.")
    if not done:
        return
    over_numpy, over_fastest = (
        statistics.geometric_mean(peer(row) / row.ours.warm for row in done.values())
        for peer in (lambda row: row.peers["NumPy"].warm, lambda row: row.fastest_peer)
    )
    print(
        f"- Geometric mean of the {len(done)} that are right: {over_numpy:.2f} times NumPy, "
        f"{over_fastest:.2f} times the fastest of NumPy and the ports."
    )
    median = statistics.median(row.ours.first for row in done.values())
    slowest = max(done, key=lambda name: ours[name].first)
    print(f"- First call: median {median:.2f} s, slowest {ours[slowest].first:.2f} s ({slowest}).")
    for which, runs in {
        "fastest": [row.ports[row.best_port] for row in rows.values() if row.ports],
        "nopython": [row.ports["nopython"] for row in rows.values() if "nopython" in row.ports],
    }.items():
        if runs := [run for run in runs if run.first < math.inf]:
            theirs = statistics.median(run.first for run in runs)
            print(
                f"- First call of numba's {which} port, on {len(runs)} kernels: "
                f"median {theirs:.2f} s, of which ours is {median / theirs:.2f}."
            )


def report(options: argparse.Namespace) -> None:
    """Print a row for each kernel as soon as it is measured, and then a summary."""
    found = {path.stem: path for path in sorted(options.npbench.glob("bench_info/*.json"))}
    if not found:
        sys.exit(f"{options.npbench} is not a checkout of NPBench: it has no bench_info/*.json")
    if unknown := [name for name in options.kernels or [] if name not in found]:
        sys.exit(f"NPBench has no {', '.join(unknown)}; choose from {', '.join(found)}")
    sys.path.insert(0, str(options.npbench))
    file = options.peer_times
    saved = json.loads(file.read_text()) if file and file.exists() else {}
    print(
        f"| kernel and size | NumPy, ms | numba, ms | loopfold, ms | vs NumPy | vs fastest "
        f"| numba's first, s | our first, s | port | fall-back or fault |\n"
        f"|---{'|--:' * 7}|---|---|",
        flush=True,
    )
    tables, start = {preset: {} for preset in options.preset}, time.perf_counter()
    for name in options.kernels or found:
        info, keys = json.loads(found[name].read_text()), [f"{name} {size}" for size in tables]
        rows = [Row({x: Run(**run) for x, run in saved.get(key, {}).items()}) for key in keys]
        _fill(rows, [Kernel(info["benchmark"], size) for size in tables], options)
        for table, key, row in zip(tables.values(), keys, rows, strict=True):
            table[name] = row
            _print_row(key, row)
            if file and row.peers.keys() != saved.get(key, {}).keys():
                saved[key] = {peer: asdict(run) for peer, run in row.peers.items()}
                file.write_text(json.dumps(saved, indent=1))
    if options.without != "loopfold":
        for size, table in tables.items():
            print(f"\nAt size {size}:\n")
            _print_summary(table)
    print(f"\nThis took {time.perf_counter() - start:.0f} s.")
