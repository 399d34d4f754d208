"""Releases of onnxruntime-web: fetched with npm into the cache, each with a bundle for a provider."""

import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from gpuconform.errors import BadInput, one_line
from gpuconform_ref import driver

PACKAGE = "onnxruntime-web"

_VERSION = re.compile(r"\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?", re.ASCII)
_BUNDLES = ("ort.webgpu.min.mjs", "ort.all.min.mjs")


class Provider(NamedTuple):
    name: str
    """As the runtime's log gives it."""
    module: str
    """The WebAssembly module that holds it, without a suffix."""
    first_release: str


NATIVE = Provider("WebGpuExecutionProvider", "ort-wasm-simd-threaded.asyncify", "1.23.0")
JSEP = Provider("JsExecutionProvider", "ort-wasm-simd-threaded.jsep", "1.19.0")


class Release(NamedTuple):
    version: str
    provider: Provider
    bundle: Path

    @property
    def wasm(self) -> Path:
        return self.bundle.with_name(f"{self.provider.module}.wasm")


def find(version: str, provider: Provider) -> Release:
    """Which bundle holds which provider has changed between releases, so look at what each one loads."""
    if not _VERSION.fullmatch(version):
        raise BadInput(f"{version!r} is not a release of {PACKAGE}; give a whole version, such as 1.31.1")
    folder = _fetch(version)
    for bundle in (folder / name for name in _BUNDLES):
        if bundle.exists() and f"{provider.module}.mjs".encode() in bundle.read_bytes():
            return Release(version, provider, bundle)
    raise BadInput(
        f"{PACKAGE} {version} has no bundle with {provider.name}; the first is {provider.first_release}"
    )


def npm() -> str:
    if program := shutil.which("npm"):
        return program
    raise BadInput(f"fetching {PACKAGE} needs npm on PATH: install Node.js and npm (apt install npm)")


def _fetch(version: str) -> Path:
    folder = driver.cache_folder() / PACKAGE / version
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / f"{version}.lock"):
        if not folder.exists():
            command = [npm(), "pack", "--ignore-scripts", "--loglevel=error", f"{PACKAGE}@{version}"]
            print(f"gpuconform: fetching {PACKAGE} {version} into {folder}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                packed = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
                if packed.returncode:
                    raise BadInput(f"could not fetch {PACKAGE} {version}: {one_line(packed.stderr, 300)}")
                _unpack(next(Path(scratch).glob("*.tgz")), Path(scratch, "release")).rename(folder)
    return folder


def _unpack(archive: Path, folder: Path) -> Path:
    """Only the files that a page loads, which are half of the package."""
    wanted = [*_BUNDLES, *(f"{p.module}.{suffix}" for p in (NATIVE, JSEP) for suffix in ("mjs", "wasm"))]
    paths = {f"package/dist/{name}": folder / name for name in wanted}
    folder.mkdir()
    with tarfile.open(archive) as package:
        for member in package:
            if member.name in paths and (content := package.extractfile(member)):
                paths[member.name].write_bytes(content.read())
    return folder
