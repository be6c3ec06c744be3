"""`gpu` runs a test twice: in the emulator, and on a device under the marker `gpu`."""

import re
import shutil
import sys
from functools import cache

import pytest

from loopfold.backends import devices
from loopfold.backends.cuda import nvrtc
from loopfold.backends.cuda.nvrtc import compile_source
from loopfold.testing.emulator.traffic import Traffic
from tests.backends.cuda.emulation import stand_in

ARCHITECTURES = ("sm_80", "sm_90")


@cache
def check_with_nvrtc(source, macros):
    for architecture in ARCHITECTURES:
        cubin, ptx, _ = compile_source(source, architecture, macros)
        assert cubin.startswith(b"\x7fELF")
        # CUDA's own functions may flush inside an approximation whose range they have reduced.
        flushing = set(re.findall(r"[\w.]*\.ftz[\w.]*", ptx))
        assert not {instruction for instruction in flushing if ".approx." not in instruction}


@pytest.fixture
def emulated(monkeypatch):
    """The stand-in for CuPy. Whatever it runs has also been compiled by the real NVRTC."""
    if sys.platform != "linux" or shutil.which("g++") is None:
        pytest.skip("NVRTC and the emulator need Linux and g++")

    def compile_both_ways(source, architecture, macros=()):
        check_with_nvrtc(source, tuple(macros))
        return stand_in.compile_source(source, architecture, macros)

    monkeypatch.setitem(sys.modules, "cupy", stand_in.cupy)
    monkeypatch.setattr(nvrtc, "compile_source", compile_both_ways)
    stand_in.events.clear()
    return stand_in.cupy


@pytest.fixture
def traffic(emulated, monkeypatch):
    """The counts of all that the test launches."""
    monkeypatch.setattr(stand_in.current, "traffic", Traffic())
    return stand_in.current.traffic


@pytest.fixture(params=["emulated", pytest.param("device", marks=pytest.mark.gpu)])
def gpu(request):
    """CuPy or its stand-in."""
    if request.param == "emulated":
        return request.getfixturevalue("emulated")
    try:
        return devices.require_cupy()
    except devices.WrongDevice as missing:
        pytest.skip(str(missing))
