"""ONNX Runtime's WebGPU plugin as a target: the installed one, a release, or a local build."""

import functools
import importlib.util
import re
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from packaging.version import VERSION_PATTERN

from gpuconform.errors import BadInput, one_line, one_of
from gpuconform.targets import native
from gpuconform.targets.base import Options, Target, Toggle, all_at_once, named_after
from gpuconform_ref import driver

DISTRIBUTION = "onnxruntime-ep-webgpu"
OPTIMIZATION = "optimizationLevel"
OPTIMIZATION_LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}

_LIBRARY = re.compile(r"(lib)?onnxruntime_providers_webgpu\.(so|dylib|dll)")
# These would keep the cache warm, or need a device or buffers bound by the caller.
_UNUSABLE = {
    "preserveDevice",
    "enableGraphCapture",
    "webgpuInstance",
    "webgpuDevice",
    "dawnProcTable",
    "deviceId",
}


class Build(NamedTuple):
    library: Path
    version: str
    """Empty for a local build, which reports its own."""
    options: frozenset[str]


def _option(name: str, key: str, value: str) -> Toggle:
    return Toggle(name, {key: value}, needs=frozenset({key}))


class Ort(Target):
    kind = "ort"
    spellings = ("ort", "ort@VERSION", "ort@PATH")
    runtime = "gpuconform.targets.ort_runtime:OrtRuntime"
    lists_kernels = True
    # The provider's teardown idles for about three times as long as a cold case works.
    workers_in_turn = 4
    explaining_options = {"validationMode": "full"}  # noqa: RUF012

    def prepare(self) -> tuple[object, ...]:
        build = self.build
        driver.select()
        return (build,)

    @functools.cached_property
    def build(self) -> Build:
        wanted = self.name.partition("@")[2]
        if not wanted:
            spec = importlib.util.find_spec("onnxruntime_ep_webgpu")
            if spec is None or spec.origin is None:
                raise BadInput(f"ort needs the `ort` extra (pip install {DISTRIBUTION}), or use ort@VERSION")
            library, version = _library_in(Path(spec.origin).parent), metadata.version(DISTRIBUTION)
        elif re.fullmatch(VERSION_PATTERN, wanted, re.VERBOSE | re.IGNORECASE):
            library, version = _library_in(_fetch(wanted)), wanted
        else:
            library, version = _library_in(Path(wanted).expanduser().absolute()), ""
        # The provider ignores an option that it does not know, so ask the binary which it does.
        known = re.findall(rb"ep\.webgpuexecutionprovider\.(\w+)", library.read_bytes())
        return Build(library, version, frozenset({OPTIMIZATION, *(name.decode() for name in known)}))

    def toggles(self) -> list[Toggle]:
        combinable = [
            _option("no-optimization", OPTIMIZATION, "none"),
            _option("nchw", "preferredLayout", "NCHW").only(
                native.ops_like("Conv|Pool|Norm|Space|Resize|Grid")
            ),
            _option("int64", "enableInt64", "1").only(native.uses("int64")),
            _option("f32-accumulation", "enableMatmulFp32Accumulation", "1").only(native.MULTIPLIES_MATRICES),
            _option("few-bindings", "maxStorageBuffersPerShaderStage", "8").only(
                native.ops_like("Concat|Split|Max$|Min$|Attention|LSTM|GRU|MoE|Einsum")
            ),
            _option("no-buffer-cache", "storageBufferCacheMode", "disabled").only(lambda case: case.is_base),
        ]
        others = [
            _option("robustness", "enableRobustness", "1").only(lambda case: case.is_base),
            _option("no-subgroupMatrix", "disableFeatures", "subgroupMatrix").only(
                native.MULTIPLIES_MATRICES
            ),
        ]
        known = (toggle for toggle in combinable if toggle.needs <= self.build.options)
        return [*combinable, all_at_once(known), *others, *native.SUBGROUP_TOGGLES]

    def configured(self, options: Options) -> Toggle:
        usable = sorted((self.build.options | {"enableFeatures", "disableFeatures"}) - _UNUSABLE)
        options = {one_of(f"option of {self.name}", key, usable): value for key, value in options.items()}
        if OPTIMIZATION in options:
            options[OPTIMIZATION] = one_of("optimisation level", options[OPTIMIZATION], OPTIMIZATION_LEVELS)
        return named_after(options, needs=options)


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


def _fetch(version: str) -> Path:
    folder = driver.cache_folder() / "ort" / version
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        FileLock(folder.parent / f"{version}.lock"),
        tempfile.TemporaryDirectory(dir=folder.parent) as scratch,
    ):
        if not folder.exists():
            print(f"gpuconform: fetching {DISTRIBUTION} {version} into {folder}", file=sys.stderr)
            staged = Path(scratch, "release")
            install = ["install", "--no-deps", "--only-binary=:all:", "--target", str(staged)]
            pip = subprocess.run(
                [sys.executable, "-m", "pip", *install, f"{DISTRIBUTION}=={version}"],
                capture_output=True,
                text=True,
            )
            if pip.returncode:
                reasons = [line for line in pip.stderr.splitlines() if not line.startswith("WARNING")]
                raise BadInput(f"could not fetch ort@{version}: {one_line(' '.join(reasons), 400)}")
            staged.rename(folder)
    return folder
