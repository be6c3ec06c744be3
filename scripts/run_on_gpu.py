"""`make gpu`: install what the driver needs, run the GPU tests and the benchmark, and report.

It has an environment of its own, since the one for development holds CUDA 13's NVRTC.
"""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / "build" / "gpu"
PYTHON = HOME / "bin" / "python"
QUERY = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
SHOW_DEVICE = "from loopfold.backends.devices import require_cupy; require_cupy().show_config()"


def extra_for(devices):
    """CUDA 13 needs driver 580 and compute capability 7.5."""
    rows = (line.rsplit(",", 2) for line in devices.splitlines())
    is_new = all(int(driver.split(".")[0]) >= 580 and float(sm) >= 7.5 for _, driver, sm in rows)
    return "cuda13" if is_new else "cuda12"


def run(*arguments):
    """Whether a Python command succeeded, and its output, which is also shown as it comes."""
    lines = []
    with subprocess.Popen([PYTHON, *arguments], cwd=ROOT, stdout=subprocess.PIPE, text=True) as job:
        for line in job.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    return job.returncode == 0, "".join(lines).strip()


def main():
    try:
        devices = subprocess.check_output(QUERY, text=True).strip()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"make gpu needs an NVIDIA device and its driver, but nvidia-smi failed: {error}")
    extra = extra_for(devices)
    if not PYTHON.exists():
        subprocess.run([sys.executable, "-m", "venv", HOME], check=True)
    if not run("-m", "pip", "install", "--quiet", "--editable", f".[suite,{extra}]")[0]:
        sys.exit(f"pip could not install the extra {extra}")
    has_device, versions = run("-c", SHOW_DEVICE)
    if not has_device:  # Every test would be skipped, and so seem to pass.
        sys.exit(f"CuPy cannot use the device; if the driver has changed, delete {HOME}")
    passed, tests = run("-m", "pytest", "-m", "gpu", "--quiet", "--tb=short")
    measured, tables = run("benchmarks/run.py", "--gpu")
    *details, counts = tests.splitlines() or ["pytest did not start"]
    failures = [line for line in details if line.startswith(("FAILED", "ERROR"))]
    parts = [
        f"# loopfold on a GPU\n\n{devices} (name, driver, compute capability), with {extra}",
        f"```text\n{versions}\n```",
        "\n".join([f"## The tests {'passed' if passed else 'FAILED'}\n", *failures, counts]),
        tables if measured else f"{tables}\n\nThe benchmark FAILED.",
    ]
    (HOME / "report.md").write_text(report := "\n\n".join(parts) + "\n", encoding="utf-8")
    print(f"\n{report}\nThis report is in {HOME / 'report.md'}.")
    sys.exit(0 if passed and measured else 1)


if __name__ == "__main__":
    main()
