"""The benchmarks' command line, with none of the peers installed."""

import json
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


def test_npbench_counts_only_ports_that_validate_and_names_what_is_wrong(tmp_path):
    bodies = {
        "doubles_numpy": "x *= 2",
        "doubles_numba_n": "x *= 3",
        "doubles_numba_np": "x += x",
        "doubles_numba_o": "os._exit(1)",
        "differs_numpy": "return x + os.getpid() * 1e6",
    }
    folder = tmp_path / "npbench" / "benchmarks" / "all"
    folder.mkdir(parents=True)
    (tmp_path / "bench_info").mkdir()
    (tmp_path / "numba.py").touch()
    for module, body in bodies.items():
        (folder / f"{module}.py").write_text(f"import os\ndef kernel(x):\n    {body}\n")
    for name in ("doubles", "differs"):
        (folder / f"{name}.py").write_text("from numpy import ones")
        info = {
            "relative_path": "all",
            "module_name": name,
            "func_name": "kernel",
            "parameters": {"S": {"N": 8}, "M": {"N": 80}},
            "init": {"func_name": "ones", "input_args": ["N"], "output_args": ["x"]},
            **{key: ["x"] for key in ("input_args", "array_args", "output_args")},
        }
        (tmp_path / "bench_info" / f"{name}.json").write_text(json.dumps({"benchmark": info}))
    options = ["--only", "npbench", "--npbench", tmp_path, "--preset", "S", "M"]
    printed = subprocess.check_output([sys.executable, RUN, *options], text=True)
    (doubles,) = [line for line in printed.splitlines() if line.startswith("| doubles M")]
    assert doubles.endswith("| parallel |  |")
    assert "Wrong: 1 (differs)." in printed and "With no fall-back: 1 of 2." in printed
    assert "do not validate: 3 (differs NumPy, doubles nopython, doubles object)." in printed
