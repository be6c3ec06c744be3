"""The benchmarks' command line, with none of the peers installed."""

import os
import subprocess
import sys
from pathlib import Path

RUN = Path(__file__).parent.parent / "benchmarks" / "run.py"


def test_the_gpu_benchmark_needs_no_peer_to_say_what_is_missing(tmp_path):
    for name in ("cupy", "jax", "matplotlib", "numexpr", "torch"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    ran = subprocess.run(
        [sys.executable, RUN, "--gpu"], env=environment, capture_output=True, text=True, check=False
    )
    (message,) = ran.stderr.splitlines()
    assert ran.returncode == 1 and "cupy-cuda13x" in message and not ran.stdout
