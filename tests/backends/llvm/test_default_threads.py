import os

import pytest

import loopfold as lf
from loopfold.backends.llvm import threads


@pytest.mark.parametrize(
    ("text", "count"),
    [
        *[("3", 3), (" 5 ", 5), ("4,2", 4), (" 3 , 1", 3), ("64", 64), ("99999", 1024)],
        *((junk, 7) for junk in ("", " ", "many", "0", "-2", "2.5", ",2")),
    ],
)
def test_omp_num_threads_comes_before_the_cpus(monkeypatch, text, count):
    with monkeypatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", text)
        patch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
        patch.setattr(os, "cpu_count", lambda: 16)
        patch.setattr(threads, "cpu_quotas", lambda: [32, 7])
        lf.set_num_threads(None)
    chosen = lf.get_num_threads()
    lf.set_num_threads(None)
    assert chosen == count


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "least"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/", {"cpu.max": ""}, None),
        ("0::/", {"cpu.max": "5 0"}, None),
        ("0::/pod/a:b", {"pod/cpu.max": "200000 100000", "pod/a:b/cpu.max": "max 100000"}, 2),
        ("0::/pod/a:b", {"pod/cpu.max": "800000 100000", "pod/a:b/cpu.max": "50000 10000"}, 5),
        ("0::/mine", {"other/cpu.max": "100000 100000"}, None),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/1f", version_1("cpu,cpuacct", 400000), 4),
        ("2:cpuacct,cpu:/job\n0::/", version_1("cpu/job", 150000), 2),
        ("2:cpu:/\n1:memory:/job", version_1("cpu", -1) | version_1("cpu/job", 100000), None),
        (None, {"cpu.max": "100000 100000"}, None),
    ],
)
def test_the_quota_of_a_control_group(tmp_path, groups, files, least):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | ({"proc/self/cgroup": f"{groups}\n"} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert min(threads.cpu_quotas(tmp_path), default=None) == least
