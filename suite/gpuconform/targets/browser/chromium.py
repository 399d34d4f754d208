"""Finds the user's Chromium or Chrome, and starts it with WebGPU on."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from gpuconform.core.errors import BadInput, one_line
from gpuconform.targets.browser import lavapipe
from gpuconform_webgpu import driver

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Playwright

SETTING = "GPUCONFORM_BROWSER"

_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "C:/Program Files/Google/Chrome/Application/chrome.exe",
)
_FLAGS = [
    # Without a GPU, this also admits a software adapter.
    "--enable-unsafe-webgpu",
    "--enable-webgpu-developer-features",
    # No name resolves, so nothing but loopback can be reached.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-quic",
    # The suite has its own limit on a step, which the user can set.
    "--disable-gpu-watchdog",
    # Optimising the runtime's huge WebAssembly functions costs far more than it saves.
    "--js-flags=--liftoff-only",
]
_LINUX_GPU_FLAGS = [
    "--enable-gpu",
    "--use-angle=vulkan",
    "--enable-features=Vulkan",
    "--disable-vulkan-surface",
]
# A GPU process that is forked from the zygote would ignore its launcher.
_LAVAPIPE_FLAGS = ["--no-zygote", f"--gpu-launcher=env LD_PRELOAD={lavapipe.LIBRARY}"]


def find() -> str:
    if importlib.util.find_spec("playwright") is None:
        raise BadInput("the browser targets need the `browser` extra: pip install playwright")
    if chosen := os.environ.get(SETTING):
        if program := shutil.which(chosen):
            return program
        raise BadInput(f"{SETTING} names {chosen}, which is not a program")
    if program := next(filter(None, map(shutil.which, _PROGRAMS)), None):
        return program
    raise BadInput(
        f"the browser targets need Chromium or Chrome: install one (apt install chromium), or set {SETTING}"
    )


def launch(playwright: "Playwright", program: str) -> "Browser":
    """It talks over a pipe and exits when that closes, so it cannot outlive this process."""
    from playwright.sync_api import Error

    flags, variables = driver_settings(program)
    try:
        return playwright.chromium.launch(
            executable_path=program, args=[*_FLAGS, *flags], env={**os.environ, **variables}
        )
    except Error as error:
        raise BadInput(f"{program} did not start: {one_line(error, 400)}") from None


def driver_settings(program: str) -> tuple[list[str], dict[str, str]]:
    """The flags and variables that put Chromium on the driver which the other targets use."""
    driver.select()
    if sys.platform != "linux":
        return [], {}
    if not Path(os.environ.get("VK_DRIVER_FILES", "")).is_relative_to(driver.software_prefix()):
        return _LINUX_GPU_FLAGS, {}
    if (folder := lavapipe.folder_for(program)) is None:
        return [], {}
    libraries = os.pathsep.join(map(str, (folder, driver.software_prefix() / "lib")))
    return _LAVAPIPE_FLAGS, {"LD_LIBRARY_PATH": libraries}
