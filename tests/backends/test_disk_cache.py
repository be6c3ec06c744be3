"""The store itself: what it keeps, and what it does with a folder or an entry that is unfit."""

import os
import pickle
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import loopfold as lf
from loopfold.adt import Call, Const, DType, Program, Store, Tensor, Var
from loopfold.backends import disk_cache
from loopfold.backends.disk_cache import remembered, source_digest

NOBODY = 65534
RUNS = []


def padded(value, length=0):
    RUNS.append(value)
    return value, bytes(length)


def is_computed(value, length=0, **options):
    """Whether the function had to run. Either way the answer must be right."""
    RUNS.clear()
    assert remembered(padded, value, length, **options) == (value, bytes(length))
    return bool(RUNS)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPFOLD_CACHE_DIR", str(tmp_path / "new" / "cache"))
    return tmp_path / "new" / "cache" / f"kernels-{os.geteuid()}"


def test_an_answer_is_computed_once_and_is_private(folder):
    assert [is_computed(value) for value in "abab"] == [True, True, False, False]
    modes = [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())]
    assert modes == [0o700, 0o600, 0o600]


def test_it_is_on_by_default_and_off_for_an_empty_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("LOOPFOLD_CACHE_DIR", "")
    assert is_computed("a") and is_computed("a") and not any(tmp_path.iterdir())
    monkeypatch.delenv("LOOPFOLD_CACHE_DIR")
    assert is_computed("a") and not is_computed("a")
    assert len(list(tmp_path.rglob("loopfold/kernels-*/*"))) == 1


def test_programs_that_differ_in_anything_have_their_own_entries(folder):
    x, n = Tensor("x", DType.F64), Var("N")
    numbers = [0.0, -0.0, float("nan"), -float("nan"), 1.0, 1.0 + 2**-52]
    bodies = [[Store(x, (), Const(number, DType.F64))] for number in numbers]
    bodies += [[Call("f", (x,), (x,), (("k", k),))] for k in (1, 1.0, True, "1", (1,), 0.0, -0.0)]
    programs = [Program("p", (), body) for body in bodies]
    programs += [Program("p", (), ()), Program("q", (), ())]
    programs += [Program("p", (), (), (n,)), Program("p", (), (), integers=(n,))]
    assert all(map(is_computed, programs))
    assert not any(is_computed(pickle.loads(pickle.dumps(program))) for program in programs)


@pytest.mark.parametrize("name", ["_SOURCE", "_VERSIONS"])
def test_another_loopfold_or_library_has_its_own_entries(folder, monkeypatch, name):
    assert is_computed("a") and is_computed("a", depends_on=1)
    monkeypatch.setattr(disk_cache, name, b"another")
    assert is_computed("a")


def test_the_digest_covers_every_folder_and_not_where_they_lie(tmp_path):
    package = tmp_path / "loopfold"
    assert source_digest(package) is None
    shutil.copytree(Path(lf.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    digests = [source_digest(package)]
    assert digests == [source_digest(Path(lf.__file__).parent)]
    for name in ("adt/operators.py", "translators/lowering/cpu.py", "jitting/jitted.py"):
        (package / name).write_bytes((package / name).read_bytes()[:-1] + b" ")
        digests.append(source_digest(package))
    assert len(set(digests)) == 4


DAMAGES = {
    "empty": lambda entry: b"",
    "truncated": lambda entry: entry[:-1],
    "longer": lambda entry: entry + b".",
    "one word": lambda entry: entry.replace(b"right", b"wrong"),
    "a bare pickle": lambda entry: pickle.dumps(("wrong", b"")),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_replaced_without_being_unpickled(folder, monkeypatch, damage):
    assert is_computed("right")
    (entry,) = folder.iterdir()
    entry.write_bytes(DAMAGES[damage](entry.read_bytes()))
    with monkeypatch.context() as patch:
        patch.setattr(pickle, "loads", lambda _: pytest.fail("it was unpickled"))
        assert is_computed("right")
    assert not is_computed("right")


def test_an_entry_under_another_name_is_not_used(folder):
    assert is_computed("a") and is_computed("b")
    one, other = folder.iterdir()
    one.replace(other)
    assert is_computed("a") and is_computed("b")


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("../moved")])
def test_what_is_not_a_file_is_not_used(folder, make):
    assert is_computed("a")
    (entry,) = folder.iterdir()
    entry.rename(folder.parent / "moved")
    make(entry)
    assert is_computed("a") and list(folder.iterdir()) == [entry]


def given_away(path):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    os.chown(path, NOBODY, NOBODY)


@pytest.mark.parametrize("share", [lambda p: p.chmod(0o720), lambda p: p.chmod(0o702), given_away])
def test_nothing_is_read_that_another_user_could_have_written(folder, share):
    assert is_computed("a")
    (entry,) = folder.iterdir()
    share(entry)
    assert is_computed("a") and not is_computed("a")
    share(folder)
    assert is_computed("a") and is_computed("b") and list(folder.iterdir()) == [entry]


@contextmanager
def without_privileges():
    """Root may write to any folder."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_read_only_folder_serves_what_it_has(tmp_path, monkeypatch):
    tmp_path.chmod(0o777)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOOPFOLD_CACHE_DIR", ".")
    with without_privileges():
        assert is_computed("a")
        (folder,) = Path().iterdir()
        folder.chmod(0o500)
        assert [is_computed(value) for value in "abb"] == [False, True, True]
        folder.chmod(0o700)


def test_a_folder_that_cannot_be_made_costs_only_the_work(folder, tmp_path):
    (tmp_path / "new").touch()
    assert is_computed("a") and is_computed("a")


def test_a_write_that_runs_out_of_room_leaves_nothing(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        assert is_computed("a", 2000) and is_computed("b", 200_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not any(folder.iterdir())


@pytest.mark.parametrize(("limit", "most"), [("_MOST_BYTES", 3500), ("_MOST_FILES", 3)])
def test_the_least_recently_used_go_first(folder, monkeypatch, limit, most):
    monkeypatch.setattr(disk_cache, limit, most)
    for value in "abcad":
        is_computed(value, 1000)
        for entry in folder.iterdir():  # A second passes.
            os.utime(entry, (0, entry.stat().st_mtime - 1))
    assert [is_computed(value, 1000) for value in "acdb"] == [False, False, False, True]


def test_eviction_takes_abandoned_drafts_and_no_file_of_the_users(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "_MOST_BYTES", 1500)
    folder.mkdir(0o700, parents=True)
    for name in ("notes.txt", f"{'0' * 64}.{'0' * 16}"):
        (folder / name).write_bytes(bytes(1000))
        os.utime(folder / name, (0, 0))
    assert is_computed("a", 1000) and is_computed("too large", 2000) and not is_computed("a", 1000)
    assert sorted(len(path.name) for path in folder.iterdir()) == [len("notes.txt"), 64]


def test_an_error_is_raised_each_time_and_alone(folder):
    for _ in range(2):
        with pytest.raises(ValueError, match="negative count") as raised:
            remembered(padded, "a", -1)
        assert raised.value.__context__ is None


def test_cuda_code_is_kept_by_architecture(folder, monkeypatch):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    from loopfold.backends.cuda.nvrtc import compile_source

    source = 'extern "C" __global__ void one(int* x) { *x = 1; }'
    first = [compile_source(source, name) for name in ("sm_80", "sm_90")]
    monkeypatch.setattr(nvrtc, "nvrtcCreateProgram", None)
    assert [compile_source(source, name) for name in ("sm_80", "sm_90")] == first
    assert first[0] != first[1]
