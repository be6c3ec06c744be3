"""`jit` with its kernels on disk."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import loopfold as lf
from loopfold.backends.llvm.targets import host
from loopfold.jitting import kernel_cache

SCALE = 2.0
WEIGHTS = np.full(100, 0.123456789)

SCRIPT = """
import sys
import numpy as np
import loopfold as lf
import helper

def f(x, steps):
    for _ in range(steps):
        x = helper.changed(x)
    return np.sort(np.arctan2(x, 2.0)) + 1  # NumPy's own loop, and a call back into Python.

slow = set()
def note(frame, event, _):
    if frame.f_code.co_name in ("verify", "scheduled", "lower_for_cpu", "object_code"):
        slow.add(frame.f_code.co_name)

x = np.linspace(1, -1, 100)
print(flush=True), sys.stdin.read()
sys.setprofile(note)
result = lf.jit(f, strict=True)(x, 50)
sys.setprofile(None)
np.testing.assert_allclose(result, f(x, 50))
print(*sorted(slow))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    lf.jit(np.negative)(np.ones(2))  # The runtime's own entry is not among those counted.
    monkeypatch.setenv("LOOPFOLD_CACHE_DIR", str(tmp_path))
    return tmp_path / f"kernels-{os.geteuid()}"


@pytest.fixture
def work_for(folder, monkeypatch):
    """The slow steps of a new `jit`'s first call, which must give NumPy's bits."""
    steps = []

    def noting(name, step):
        return lambda *args: steps.append(name) or step(*args)

    for name in ("scheduled", "machine_code"):
        monkeypatch.setattr(kernel_cache, name, noting(name, getattr(kernel_cache, name)))

    def work(function, *args, **options):
        steps.clear()
        assert (
            lf.jit(function, strict=True, **options)(*args).tobytes() == function(*args).tobytes()
        )
        return list(steps)

    return work


BOTH = ["scheduled", "machine_code"]
X = np.linspace(1.0, 2.0, 100)


def scaled(x):
    return x * SCALE * WEIGHTS


def processes(folder, *seeds):
    """The slow steps of each of some processes, which make their first calls at one moment."""
    (folder / "script.py").write_text(SCRIPT)
    started = [
        subprocess.Popen(
            [sys.executable, "-B", "-W", "error", folder / "script.py"],
            env=os.environ
            | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(Path(lf.__file__).parents[1])},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for seed in seeds
    ]
    for process in started:
        process.stdout.readline()
    for process in started:
        process.stdin.close()
    steps = [process.stdout.read().split() for process in started]
    for process in started:
        process.stdout.close()
        assert process.wait() == 0
    return steps


def test_racing_processes_serve_a_later_one_until_a_helper_is_edited(folder, tmp_path):
    helper = tmp_path / "helper.py"
    helper.write_text("def changed(x):\n    return x * 0.9 + 0.01\n")
    assert any(processes(tmp_path, "1", "2"))
    assert {len(path.name) for path in folder.iterdir()} == {64}
    assert processes(tmp_path, "3") == [[]]
    helper.write_text("def changed(x):\n    return x * 0.9 + 0.02\n")
    assert processes(tmp_path, "3") == [["lower_for_cpu", "object_code", "scheduled", "verify"]]


def test_a_changed_global_meets_no_stale_kernel(work_for, monkeypatch):
    def shifted(x):
        return x ** int(SCALE) + WEIGHTS

    assert work_for(shifted, X) == BOTH and work_for(shifted, X) == []
    monkeypatch.setitem(globals(), "SCALE", 1.0)
    assert work_for(shifted, X) == BOTH
    for value in (0.0, -0.0, 3.0):
        monkeypatch.setitem(globals(), "SCALE", value)
        work_for(scaled, X)


def test_arrays_are_in_neither_the_key_nor_the_entry(work_for, folder, monkeypatch):
    secret = np.float64(0.123456789)
    assert work_for(scaled, np.full(100, secret)) == BOTH
    stored = b"".join(path.read_bytes() for path in folder.iterdir())
    forms = secret.tobytes(), secret.byteswap().tobytes(), b"123456789"
    assert stored and not any(form in stored for form in forms)
    monkeypatch.setitem(globals(), "WEIGHTS", X)
    assert work_for(scaled, X) == []


def test_a_truncated_entry_costs_its_own_step(work_for, folder):
    work_for(scaled, X)
    steps = []
    for entry in list(folder.iterdir()):
        os.truncate(entry, entry.stat().st_size // 2)
        steps += work_for(scaled, X)
    assert sorted(steps) == sorted(BOTH) and work_for(scaled, X) == []


def test_a_users_schedule_runs_each_time_and_its_result_is_the_key(work_for):
    factor = 4

    def schedule(program):
        return lf.split("i#0", factor)(program)

    assert [work_for(scaled, X, schedule=schedule) for _ in range(2)] == [["machine_code"], []]
    factor = 5
    assert work_for(scaled, X, schedule=schedule) == ["machine_code"]


def test_hints_backend_and_machine_are_in_the_key(work_for, monkeypatch):
    assert work_for(scaled, X) == BOTH
    assert work_for(scaled, X, backend="numpy") == ["scheduled"]
    with monkeypatch.context() as patch:
        patch.setattr("loopfold.jitting.kernels.size_hints", lambda _: {"unused": 1})
        assert "scheduled" in work_for(scaled, X)
    monkeypatch.setattr(os, "cpu_count", lambda: 1000)
    assert work_for(scaled, X) == ["machine_code"]
    monkeypatch.setattr(kernel_cache, "host", lambda: replace(host(), cpu="generic"))
    assert work_for(scaled, X) == ["machine_code"]


def test_a_kernel_from_disk_raises_as_it_did(work_for):
    def picked(x, places):
        return x[places] + 1

    assert work_for(picked, X, np.array([1, 2])) == BOTH
    assert work_for(picked, X, np.array([3, 4])) == []
    with pytest.raises(IndexError):
        work_for(picked, X, np.array([1, 200]))


def test_switched_off_it_neither_reads_nor_writes(work_for, folder, monkeypatch):
    work_for(scaled, X)
    entries = set(folder.iterdir())
    monkeypatch.setenv("LOOPFOLD_CACHE_DIR", "")
    assert work_for(scaled, X) == work_for(scaled, X.astype("f4")) == BOTH
    assert set(folder.iterdir()) == entries
