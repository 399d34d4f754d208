"""Releases of onnxruntime-web: fetched with npm into the cache, each with a bundle for a provider."""

import functools
import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import NamedTuple

from gpuconform.core.errors import BadInput, one_line
from gpuconform.system import cache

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
    folder = cache.fetched(PACKAGE, version, functools.partial(_download, version))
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


def _download(version: str, folder: Path) -> None:
    command = [npm(), "pack", "--ignore-scripts", "--loglevel=error", f"{PACKAGE}@{version}"]
    packed = subprocess.run(command, cwd=folder.parent, capture_output=True, text=True)
    if packed.returncode:
        raise BadInput(f"could not fetch {PACKAGE} {version}: {one_line(packed.stderr, 300)}")
    _unpack(next(folder.parent.glob("*.tgz")), folder)


def _unpack(archive: Path, folder: Path) -> None:
    """Only the files that a page loads, which are half of the package."""
    wanted = [*_BUNDLES, *(f"{p.module}.{suffix}" for p in (NATIVE, JSEP) for suffix in ("mjs", "wasm"))]
    paths = {f"package/dist/{name}": folder / name for name in wanted}
    folder.mkdir()
    with tarfile.open(archive) as package:
        for member in package:
            if member.name in paths and (content := package.extractfile(member)):
                paths[member.name].write_bytes(content.read())
