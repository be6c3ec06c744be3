"""Running the "cuda" backend's kernels on a CPU, to check them and to count what they do."""

from loopfold.testing.emulator.running import GpuRun, run_in_emulator

__all__ = ["GpuRun", "run_in_emulator"]
