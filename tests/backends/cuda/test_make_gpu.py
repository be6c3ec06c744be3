"""`make gpu`, with shell scripts in place of the driver and of its environment's Python."""

import sys

import pytest

from scripts import run_on_gpu

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs a shell")


@pytest.mark.parametrize(
    ("devices", "extra"),
    [
        ("NVIDIA H100, PCIe, 580.65.06, 9.0", "cuda13"),
        ("NVIDIA H100, 570.1, 9.0", "cuda12"),
        ("NVIDIA B200, 590.44, 10.0\nTesla V100, 590.44, 7.0", "cuda12"),
    ],
)
def test_the_extra_suits_the_driver_and_every_device(devices, extra):
    assert run_on_gpu.extra_for(devices) == extra


@pytest.fixture
def status_when(monkeypatch, tmp_path):
    def status(failing):
        python = tmp_path / "python"
        python.write_text(f'#!/bin/sh\necho "ran $*"\ncase "$*" in *{failing}*) exit 1;; esac\n')
        python.chmod(0o755)
        driver = [tmp_path / "absent"] if failing == "driver" else ["echo", "T4, 550.1, 7.5"]
        for name, value in {"HOME": tmp_path, "PYTHON": python, "QUERY": driver}.items():
            monkeypatch.setattr(run_on_gpu, name, value)
        with pytest.raises(SystemExit) as stopped:
            run_on_gpu.main()
        return stopped.value.code

    return status


@pytest.mark.parametrize("failing", ["nothing", "pytest", "benchmarks"])
def test_the_report_says_what_failed(status_when, tmp_path, capsys, failing):
    assert status_when(failing) == (failing != "nothing")
    report, shown = (tmp_path / "report.md").read_text(), capsys.readouterr().out
    assert report in shown and ".[suite,cuda12]" in shown
    assert ("tests FAILED" in report) == (failing == "pytest")
    assert ("benchmark FAILED" in report) == (failing == "benchmarks")


@pytest.mark.parametrize(
    ("failing", "message"),
    [("driver", "nvidia-smi failed"), ("install", "could not install"), ("cupy", "cannot use")],
)
def test_there_is_no_report_without_a_device(status_when, tmp_path, failing, message):
    assert message in status_when(failing)
    assert not (tmp_path / "report.md").exists()
