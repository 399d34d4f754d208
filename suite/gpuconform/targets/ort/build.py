"""Finds the provider's library: the installed one, a release, or a local build."""

import functools
import importlib.util
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.version import VERSION_PATTERN, Version

from gpuconform.core.errors import BadInput, one_line
from gpuconform.core.hashing import short_hash
from gpuconform.system import cache
from gpuconform.targets.ort.options import OPTIMIZATION, PROC_TABLE
from gpuconform.targets.tap.locating import TablePlace, find_table

DISTRIBUTION = "onnxruntime-ep-webgpu"
WHEEL = "onnxruntime-webgpu"

_LIBRARY = re.compile(r"(lib)?onnxruntime_providers_webgpu\.(so|dylib|dll)")


class Build(NamedTuple):
    library: Path
    version: str
    """Empty for a local build, which reports its own."""
    options: frozenset[str]
    digest: str
    """A hash of the library."""
    table: TablePlace | None
    """Where Dawn's function table is, if the provider takes one and it was found."""


def is_version(release: str) -> bool:
    return bool(re.fullmatch(VERSION_PATTERN, release, re.VERBOSE | re.IGNORECASE))


def releases(distribution: str = DISTRIBUTION) -> list[str]:
    listing = _pip(f"list the releases of {distribution}", "index", "versions", distribution)
    versions = listing.partition("Available versions:")[2].partition("\n")[0]
    return sorted(versions.replace(",", " ").split(), key=Version)


def find(release: str) -> Build:
    if not release:
        spec = importlib.util.find_spec("onnxruntime_ep_webgpu")
        if spec is None or spec.origin is None:
            raise BadInput(f"ort needs the `ort` extra (pip install {DISTRIBUTION}), or use ort@VERSION")
        place, version = Path(spec.origin).parent, metadata.version(DISTRIBUTION)
    elif is_version(release):
        place, version = fetched("ort", DISTRIBUTION, release), release
    else:
        place, version = Path(release).expanduser().absolute(), ""
    return of_library(_library_in(place), version)


def fetched(kind: str, distribution: str, version: str) -> Path:
    return cache.fetched(kind, version, functools.partial(_download, kind, distribution, version))


def of_library(library: Path, version: str) -> Build:
    # The provider ignores an option that it does not know, so ask the binary which it does.
    content = library.read_bytes()
    known = {name.decode() for name in re.findall(rb"ep\.webgpuexecutionprovider\.(\w+)", content)}
    # Each job asks, and reading the library's sections takes a large import.
    digest, tables = short_hash(content), cache.memo("tables")
    if (table := tables.get(digest)) is None and PROC_TABLE in known:
        tables.set(digest, table := find_table(library))
    return Build(library, version, frozenset({OPTIMIZATION, *known}), digest, table)


def _library_in(place: Path) -> Path:
    found = (
        [place] if place.is_file() else [p for p in place.rglob("*webgpu.*") if _LIBRARY.fullmatch(p.name)]
    )
    if len(found) != 1:
        raise BadInput(
            f"{place} holds {len(found)} WebGPU provider libraries; ort@ takes a release such as 0.5.0, "
            "or the path of one libonnxruntime_providers_webgpu"
        )
    return found[0]


def _download(kind: str, distribution: str, version: str, folder: Path) -> None:
    install = ["install", "--no-deps", "--only-binary=:all:", "--target", str(folder)]
    _pip(f"fetch {kind}@{version}", *install, f"{distribution}=={version}")


def _pip(purpose: str, *arguments: str) -> str:
    command = [sys.executable, "-m", "pip", "--no-cache-dir", *arguments]
    pip = cache.run_download(purpose, command)
    if pip.returncode:
        reasons = [line for line in pip.stderr.splitlines() if not line.startswith("WARNING")]
        raise BadInput(f"could not {purpose}: {one_line(' '.join(reasons), 400)}")
    return pip.stdout
