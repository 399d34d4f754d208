"""Chooses the Vulkan driver for this process and its children, installing the software one if need be."""

import contextlib
import ctypes
import functools
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import platformdirs
from filelock import FileLock

from gpuconform_webgpu import inventory
from gpuconform_webgpu.errors import NoAdapter

LAVAPIPE_MAJOR = 26
_LOADER = "libvulkan.so.1"
# Spares each child process the probe.
_HARDWARE_SEEN = "_GPUCONFORM_SAW_HARDWARE"
_HARDWARE_PROBE = (
    "import sys; from gpuconform_webgpu.adapters import enumerate_adapters;"
    "sys.exit(all(a.info['adapter_type'] == 'CPU' for a in enumerate_adapters('wgpu')))"
)


@dataclass(frozen=True)
class Driver:
    origin: Literal["system", "environment", "software"]
    reason: str


def cache_folder() -> Path:
    return platformdirs.user_cache_path("gpuconform")


def software_prefix() -> Path:
    return cache_folder() / f"lavapipe-{LAVAPIPE_MAJOR}"


@functools.cache
def select() -> Driver:
    """Settle on a driver. This has to come before the process first touches WebGPU."""
    if sys.platform != "linux":
        return Driver("system", "the platform's own graphics API")
    has_loader = _load_system_loader()
    if listed := os.environ.get("VK_DRIVER_FILES") or os.environ.get("VK_ICD_FILENAMES"):
        # Runtimes do not say which driver they picked, so they see only the one that gets recorded.
        os.environ["VK_DRIVER_FILES"] = chosen = listed.strip(os.pathsep).partition(os.pathsep)[0]
        if not has_loader:
            _load_bundled_libraries()
        return Driver("environment", f"VK_DRIVER_FILES chooses {chosen}")
    if not has_loader and _system_has_manifests():
        _load_bundled_libraries()
        has_loader = True
    if has_loader and (os.environ.get(_HARDWARE_SEEN) or _sees_hardware()):
        os.environ[_HARDWARE_SEEN] = "1"
        return Driver("system", "Vulkan lists a hardware GPU")
    _load_bundled_libraries()
    manifest = next((software_prefix() / "share/vulkan/icd.d").glob("lvp_icd*.json"), None)
    if manifest is None:
        raise NoAdapter(f"the software driver has lost its manifest; {_remedy(software_prefix())}")
    os.environ["VK_DRIVER_FILES"] = str(manifest)
    os.environ.setdefault("MESA_SHADER_CACHE_DIR", str(cache_folder()))
    return Driver("software", f"Vulkan lists no hardware GPU, so lavapipe runs from {software_prefix()}")


def _load_system_loader() -> bool:
    with contextlib.suppress(OSError):
        return bool(ctypes.CDLL(_LOADER))
    return False


def _system_has_manifests() -> bool:
    return any(any(Path(root, "vulkan/icd.d").glob("*.json")) for root in ("/etc", "/usr/share"))


def _sees_hardware() -> bool:
    # In a child, because a process reads its Vulkan environment only once.
    return subprocess.run([sys.executable, "-c", _HARDWARE_PROBE], capture_output=True).returncode == 0


def _load_bundled_libraries() -> None:
    prefix = software_prefix()
    try:
        _install_software_driver(prefix)
        for name in ("libstdc++.so.6", _LOADER):
            ctypes.CDLL(str(prefix / "lib" / name))
    except OSError as error:
        raise NoAdapter(f"cannot use the software driver ({error}); {_remedy(prefix)}") from None
    inherited = [path for path in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if path]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(dict.fromkeys([str(prefix / "lib"), *inherited]))


def _remedy(prefix: Path) -> str:
    return f"delete {prefix}, or point XDG_CACHE_HOME at a folder that you can write to"


def _is_installed(prefix: Path) -> bool:
    # The prefix cannot be moved into place when whole, so its inventory says that it is.
    return inventory.SIZES.is_whole(prefix)


def _install_software_driver(prefix: Path) -> None:
    if _is_installed(prefix):
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.with_suffix(".lock")):
        if not _is_installed(prefix):
            shutil.rmtree(prefix, ignore_errors=True)
            prefix.mkdir()
            _download(prefix)
            inventory.SIZES.record(prefix)


def _download(prefix: Path) -> None:
    from gpuconform_webgpu import conda_forge

    print(
        f"gpuconform: installing Mesa's software Vulkan driver and loader into {prefix}"
        " (once; 79 MB from conda-forge)",
        file=sys.stderr,
    )
    try:
        conda_forge.install([f"mesa-lavapipe {LAVAPIPE_MAJOR}.*", "libvulkan-loader"], prefix)
    except Exception as error:
        raise NoAdapter(
            f"could not install the software driver ({error}); connect to conda-forge or your mirror of it, "
            "or point VK_DRIVER_FILES at a Vulkan driver"
        ) from error
