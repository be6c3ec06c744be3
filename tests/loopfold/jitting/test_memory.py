"""What `jit` really holds in memory, as the operating system counts it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

FUSED = ["bias_gelu", "softmax", "layer_norm", "adam_step"]
# In a process of its own, so that no spare block from another test can hide a temporary.
SCRIPT = f"""
import json, re
from pathlib import Path
import numpy as np, loopfold as lf
from benchmarks.memory import many_calls, many_signatures, samples
from benchmarks.workloads import WORKLOADS

lf.set_num_threads(2)
found, kept = {{}}, []
found["calls"] = list(samples(many_calls(), 10_000, 2))
found["signatures"] = list(samples(many_signatures(), 128, 4))

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

cases = {{name: WORKLOADS[name] for name in {FUSED}}}
cases["unfused"] = lambda x: np.sort(x * 2) + 1, WORKLOADS["softmax"][1]
for name, (function, make_args) in cases.items():
    jitted, small = lf.jit(function, strict=True), make_args(np.random.default_rng(0), 0.02)
    jitted(*small)
    args = [np.ones((8192, 1024), a.dtype) if a.ndim == 2 else a for a in small]
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before = peak()
    kept.append(results := jitted(*args))
    outputs = sum(r.nbytes for r in (results if type(results) is tuple else [results]))
    found[name] = (peak() - before - outputs) / args[0].nbytes
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def measured():
    root = Path(__file__).parents[3]
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=root))


@pytest.mark.parametrize("name", FUSED)
def test_nothing_of_full_size_is_allocated_but_the_outputs(measured, name):
    assert abs(measured[name]) < 0.2


def test_a_temporary_of_full_size_would_be_seen(measured):
    assert measured["unfused"] > 0.9


def test_calls_leave_nothing_behind(measured):
    halfway, end = measured["calls"]
    assert end - halfway < 5000 * 16


def test_signatures_leave_nothing_behind_once_the_cache_is_full(measured):
    *_, before, after = measured["signatures"]
    assert after - before < 32 * 30_000
