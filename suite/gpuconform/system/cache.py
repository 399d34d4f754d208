"""The cache folder: releases that are fetched once, and answers that depend only on their question."""

import contextlib
import functools
import pickle
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import diskcache
from filelock import FileLock

from gpuconform.core.errors import BadInput
from gpuconform.core.hashing import short_hash
from gpuconform_webgpu.driver import cache_folder
from gpuconform_webgpu.inventory import CHECKSUMS

_DOWNLOAD_SECONDS = 600
_MEMO_BYTES, _LARGEST_VALUE_BYTES = 2 << 30, 16 << 20


def fetched(package: str, version: str, download: Callable[[Path], None]) -> Path:
    """The folder of a release, which is fetched again if a byte of it has changed.

    `download` makes the folder that it is given, in an empty parent.
    """
    folder = cache_folder() / package / version
    try:
        if not CHECKSUMS.is_whole(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.parent / f"{version}.lock"):
                if not CHECKSUMS.is_whole(folder):
                    _fetch(f"{package} {version}", folder, download)
    except OSError as error:
        raise BadInput(f"cannot keep {package} {version} in the cache folder: {error}") from None
    return folder


def run_download(
    purpose: str, command: list[str], cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """A package manager's command, which a stalled network may not hold up for ever."""
    try:
        return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=_DOWNLOAD_SECONDS)
    except subprocess.TimeoutExpired:
        raise BadInput(f"could not {purpose} in {_DOWNLOAD_SECONDS:g} s") from None


def _fetch(name: str, folder: Path, download: Callable[[Path], None]) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        print(f"gpuconform: fetching {name} into {folder}", file=sys.stderr)
        download(staged := Path(scratch, "release"))
        CHECKSUMS.record(staged)
        shutil.rmtree(folder, ignore_errors=True)
        staged.rename(folder)


class Memo:
    """A mapping on disk that processes share. It forgets what is oldest, damaged or cannot be written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._disk: diskcache.Cache | None = None

    def get(self, key: str) -> Any:
        import pyarrow

        with self._forgetting():
            if (packed := self._opened().get(key.encode())) is not None:
                return pickle.load(pyarrow.input_stream(pyarrow.py_buffer(zlib.decompress(packed)), "zstd"))
        return None

    def set(self, key: str, value: object) -> None:
        """Tensors of real size repeat themselves, so most of them come out small enough to keep."""
        import pyarrow

        with pyarrow.output_stream(sink := pyarrow.BufferOutputStream(), "zstd") as stream:
            pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
        if (packed := sink.getvalue()).size < _LARGEST_VALUE_BYTES:
            with self._forgetting():
                # Level 0 adds only a checksum, without which a flipped bit would be taken for an answer.
                self._opened().set(key.encode(), zlib.compress(packed, level=0))

    def _opened(self) -> diskcache.Cache:
        if self._disk is None:
            self._disk = diskcache.Cache(self._folder, size_limit=_MEMO_BYTES)
        return self._disk

    @contextlib.contextmanager
    def _forgetting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, zlib.error, diskcache.Timeout, sqlite3.OperationalError):
            return
        except sqlite3.DatabaseError:
            # The index itself is damaged, so start afresh.
            self._disk = None
            shutil.rmtree(self._folder, ignore_errors=True)


def memo(name: str) -> Memo:
    return _memo_in(cache_folder() / name)


# Opening one takes longer than most of its reads.
_memo_in = functools.cache(Memo)


def fingerprint_of(*modules: ModuleType) -> str:
    """A hash of the source of these modules and packages, for the keys of what they compute."""
    files = (Path(str(module.__file__)) for module in modules)
    sources = (sorted(file.parent.rglob("*.py")) if file.stem == "__init__" else [file] for file in files)
    return short_hash(b"".join(path.read_bytes() for paths in sources for path in paths))
