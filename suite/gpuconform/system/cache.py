"""The cache folder: releases that are fetched once, and answers that depend only on their question."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import diskcache
from filelock import FileLock

from gpuconform_webgpu.driver import cache_folder

_MEMO_BYTES = 2 << 30


def fetched(package: str, version: str, download: Callable[[Path], None]) -> Path:
    """The folder of a release. `download` makes the folder that it is given, in an empty parent."""
    folder = cache_folder() / package / version
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / f"{version}.lock"):
        if not folder.exists():
            print(f"gpuconform: fetching {package} {version} into {folder}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                download(staged := Path(scratch, "release"))
                staged.rename(folder)
    return folder


def memo(name: str) -> diskcache.Cache:
    """A mapping on disk that processes share. It forgets its oldest entries."""
    return diskcache.Cache(cache_folder() / name, size_limit=_MEMO_BYTES)
