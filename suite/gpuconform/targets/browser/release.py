"""Builds of onnxruntime-web: a release fetched with npm into the cache, or a folder of the user's."""

import functools
import json
import re
import shutil
import tarfile
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from gpuconform.core.errors import BadInput, one_line
from gpuconform.system import cache
from gpuconform_webgpu.driver import cache_folder

PACKAGE = "onnxruntime-web"

_VERSION = re.compile(r"\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?", re.ASCII)
_BANNER = re.compile(rb"ONNX Runtime Web v(\d+\.\d+\.\d+)")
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


def is_version(release: str) -> bool:
    return bool(_VERSION.fullmatch(release))


def releases(provider: Provider) -> list[str]:
    """Without the nightly builds."""
    listed = json.loads(_npm(f"list the releases of {PACKAGE}", "view", "--json", PACKAGE, "versions"))
    stable = sorted((version for version in listed if "-" not in version), key=Version)
    return [version for version in stable if Version(version) >= Version(provider.first_release)]


def find(release: str, provider: Provider) -> Release:
    """Which bundle holds which provider has changed between releases, so look at what each one loads."""
    if is_version(release):
        version, folder = release, cache.fetched(PACKAGE, release, functools.partial(_download, release))
    else:
        version, folder = _local_build(release)
    for bundle in (folder / name for name in _BUNDLES):
        if bundle.exists() and f"{provider.module}.mjs".encode() in bundle.read_bytes():
            found = Release(version, provider, bundle)
            if missing := [f for f in (found.wasm, found.wasm.with_suffix(".mjs")) if not f.is_file()]:
                raise BadInput(f"{bundle} loads {missing[0].name}, which is not beside it")
            return found
    raise BadInput(
        f"{PACKAGE} {release} has no bundle with {provider.name}; the first is {provider.first_release}"
    )


def _local_build(path: str) -> tuple[str, Path]:
    """The version and the folder of the bundles, from a checkout, its `js/web`, or that one's `dist`."""
    place = Path(path).expanduser().absolute()
    for folder in (place, place / "dist", place / "js/web/dist"):
        if bundle := next((folder / name for name in _BUNDLES if (folder / name).is_file()), None):
            banner = _BANNER.search(bundle.read_bytes())
            return banner[1].decode() if banner else "0", folder
    raise BadInput(
        f"{path!r} is not a release of {PACKAGE}, nor a folder with its {_BUNDLES[0]}; "
        "give a whole version, such as 1.31.1, or the path of a built js/web"
    )


def npm() -> str:
    if program := shutil.which("npm"):
        return program
    raise BadInput(f"fetching {PACKAGE} needs npm on PATH: install Node.js and npm (apt install npm)")


def _download(version: str, folder: Path) -> None:
    _npm(f"fetch {PACKAGE} {version}", "pack", "--ignore-scripts", f"{PACKAGE}@{version}", cwd=folder.parent)
    _unpack(next(folder.parent.glob("*.tgz")), folder)


def _npm(purpose: str, *arguments: str, cwd: Path | None = None) -> str:
    command = [npm(), *arguments, "--loglevel=error", f"--cache={cache_folder() / 'npm'}"]
    done = cache.run_download(purpose, command, cwd)
    if done.returncode:
        raise BadInput(f"could not {purpose}: {one_line(done.stderr, 300)}")
    return done.stdout


def _unpack(archive: Path, folder: Path) -> None:
    """Only the files that a page loads, which are half of the package."""
    wanted = [*_BUNDLES, *(f"{p.module}.{suffix}" for p in (NATIVE, JSEP) for suffix in ("mjs", "wasm"))]
    paths = {f"package/dist/{name}": folder / name for name in wanted}
    folder.mkdir()
    with tarfile.open(archive) as package:
        for member in package:
            if member.name in paths and (content := package.extractfile(member)):
                paths[member.name].write_bytes(content.read())
