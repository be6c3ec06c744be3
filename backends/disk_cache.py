"""The answers of slow, pure functions, kept on disk for later processes.

An entry is a checksum and a pickle, in a file named by the digest of the call. It holds code that
will run, so it is read only from where no other user can write. Files appear whole, by renaming,
and no process waits for another.
"""

import hashlib
import io
import os
import pickle
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import islpy
import llvmlite
import llvmlite.binding as llvm
import numpy as np
import platformdirs

T = TypeVar("T")

_MOST_BYTES, _MOST_FILES = 256 * 2**20, 2000
_OUR_FILES = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16})?")
"""An entry, or one that is being written."""


def source_digest(package: Path) -> bytes | None:
    """A digest of a package's Python files, or None if it has none that can be read."""
    digest, paths = hashlib.sha256(), list[str]()
    for folder, inner, names in os.walk(package, followlinks=True):
        inner[:] = [name for name in inner if name != "__pycache__"]
        paths += [f"{folder}/{name}" for name in names if re.fullmatch(r"\w+\.py", name)]
    try:
        for path in sorted(paths):
            with open(path, "rb", buffering=0) as file:
                digest.update(os.fsencode(path.removeprefix(str(package))) + b"\0")
                digest.update(file.read() + b"\0")
    except OSError:
        return None
    return digest.digest() if paths else None


# Read now, since a later edit changes the files and not the code that this process runs.
_SOURCE = source_digest(Path(__file__).parent.parent)
_VERSIONS = (
    (sys.version, sys.platform, sys.abiflags),
    (np.__version__, islpy.__version__, llvmlite.__version__, llvm.llvm_version_info),
)


def remembered(function: Callable[..., T], *args: Any, depends_on: object = None) -> T:
    """`function(*args)`, which must depend on nothing but those, the versions and `depends_on`.

    Whatever is wrong with the folder or an entry, the only cost is that the function runs.
    """
    key = None
    with suppress(Exception), _private_folder() as folder:
        key = _digest((function.__module__, function.__qualname__, args, depends_on))
        answer: T = pickle.loads(_read(folder, key))
        return answer
    answer = function(*args)
    if key is not None:
        with suppress(Exception), _private_folder() as folder:
            _write(folder, key, pickle.dumps(answer))
    return answer


def _digest(call: object) -> str:
    """A pickle has every field and every bit, which `==` and the text form need not."""
    pickler = pickle.Pickler(written := io.BytesIO())
    pickler.fast = True  # Or the bytes would depend on which equal strings are one object.
    pickler.dump((_SOURCE, _VERSIONS, call))
    return hashlib.sha256(written.getbuffer()).hexdigest()


@contextmanager
def _private_folder() -> Iterator[int]:
    """A descriptor, so that the folder that is used is the one that was checked."""
    chosen = os.environ.get("LOOPFOLD_CACHE_DIR")
    if chosen == "" or _SOURCE is None:
        raise FileNotFoundError("the cache is off")
    parent = Path(chosen or platformdirs.user_cache_dir("loopfold")).expanduser()
    path = parent / f"kernels-{os.geteuid()}"
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        _require_private(os.fstat(folder))
        yield folder
    finally:
        os.close(folder)


def _require_private(status: os.stat_result) -> None:
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("another user could have written it")


def _open(folder: int, name: str, flags: int) -> int:
    # Opening a pipe would otherwise wait for its other end.
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)


def _checksum(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def _read(folder: int, key: str) -> bytes:
    with open(key, "rb", opener=partial(_open, folder)) as file:
        _require_private(status := os.fstat(file.fileno()))
        checksum = file.read(hashlib.sha256().digest_size)
        contents = file.read(min(status.st_size, _MOST_BYTES))
        if checksum != _checksum(key, contents):
            raise ValueError("the entry is damaged, or belongs to another key")
        with suppress(OSError):  # A read-only folder still serves.
            os.utime(file.fileno())
    return contents


def _write(folder: int, key: str, contents: bytes) -> None:
    entry, draft = _checksum(key, contents) + contents, f"{key}.{os.urandom(8).hex()}"
    if len(entry) > _MOST_BYTES:
        return
    try:
        with open(draft, "xb", opener=partial(_open, folder)) as file:
            file.write(entry)
        os.replace(draft, key, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=folder)
        raise
    _evict(folder)


def _evict(folder: int) -> None:
    """Keep the most recently used files that fit. Another process may be deleting the same ones."""
    files, total = list[tuple[int, int, str]](), 0
    for name in filter(_OUR_FILES.fullmatch, os.listdir(folder)):
        with suppress(OSError):
            status = os.lstat(name, dir_fd=folder)
            files.append((status.st_mtime_ns, status.st_size, name))
    for count, (_, size, name) in enumerate(sorted(files, reverse=True), start=1):
        total += size
        if total > _MOST_BYTES or count > _MOST_FILES:
            with suppress(OSError):
                os.unlink(name, dir_fd=folder)
