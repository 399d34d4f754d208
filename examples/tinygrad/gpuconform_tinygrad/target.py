"""The half that the planner sees. It does not import tinygrad."""

import os
import platform
import sys
from importlib import metadata

from gpuconform.core.configuration import Options, Toggle
from gpuconform.core.errors import BadInput
from gpuconform.targets.target import Target
from gpuconform_webgpu import driver

_SUFFIXES = {"linux": ".so", "darwin": ".dylib"}


class Tinygrad(Target):
    kind = "tinygrad"
    spellings = ("tinygrad",)
    runtime = "gpuconform_tinygrad.runtime:TinygradRuntime"
    # It finds a shader by the whole computation, not by a key that someone wrote.
    shows_keys = False

    def prepare(self) -> tuple[object, ...]:
        driver.select()
        ending = f"_{platform.machine()}{_SUFFIXES[sys.platform]}" if sys.platform in _SUFFIXES else ".dll"
        dawn = metadata.distribution("dawn-python").locate_file(f"pydawn/lib/libwebgpu_dawn{ending}")
        # tinygrad reads these as it is imported, in the worker. The last two keep its caches in that process.
        os.environ.update(DEV="WEBGPU", WEBGPU_PATH=str(dawn), CACHELEVEL="0", PARALLEL="0")
        return ()

    def configured(self, options: Options) -> Toggle:
        if options:
            raise BadInput("tinygrad takes no options")
        return Toggle()
