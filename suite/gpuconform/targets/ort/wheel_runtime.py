"""Runs a release of onnxruntime that has the WebGPU provider built in, inside a worker process."""

import re
from dataclasses import replace
from typing import Any

import onnxruntime

from gpuconform.core.configuration import Description
from gpuconform.core.errors import BadInput
from gpuconform.core.trace import Shader
from gpuconform.system import adapter, worker
from gpuconform.targets.ort import placements
from gpuconform.targets.ort.build import WHEEL
from gpuconform.targets.ort.runtime import PROVIDER, OrtRuntime
from gpuconform.targets.runtime import Placement
from gpuconform_webgpu import driver

_LOGS_PLACEMENTS = 0
_COMPILING = re.compile(
    r'(?P<key>.*?)" \(\d+, \d+, \d+\).*?'
    r"=== WebGPU Shader code \[(?P<kernel>[^,\]]*).*?\] Start ===\n(?P<source>.*?)\n=== WebGPU Shader",
    re.S,
)


class WheelRuntime(OrtRuntime):
    def _find_devices(self) -> list[Any]:
        """It is asked for by name, since it lists no device where there is only a software driver."""
        driver.select()
        if PROVIDER not in onnxruntime.get_available_providers():
            raise BadInput(f"the onnxruntime in {onnxruntime.__path__[0]} has no WebGPU provider")
        return []

    def _add_provider(self, options: Any, provider_options: dict[str, str]) -> None:
        # The built-in provider reads its options from the session's, and ignores those handed to it.
        for key, value in provider_options.items():
            options.add_session_config_entry(f"ep.webgpuexecutionprovider.{key}", value)
        options.add_provider(PROVIDER, {})
        if self._watched:
            options.log_severity_level = _LOGS_PLACEMENTS

    def _placement(self, session: Any) -> Placement:
        """These releases list the CPU's nodes, but WebGPU's in full only in the log."""
        listed = super()._placement(session)
        if not self._watched:
            return listed if listed.on_cpu else Placement()
        log = worker.read_log().rpartition("Node placements")[2]
        placed = placements.in_log(log.splitlines())
        if list(placed) == [PROVIDER]:
            return Placement()
        return replace(
            listed, on_webgpu=frozenset(op for op, _ in placed.get(PROVIDER, [])), webgpu_count=None
        )

    def _compiled_in(self, log: str) -> dict[str, Shader]:
        """Older releases print a shader without its key, which is that of the dispatch just before it."""
        dispatches = (_COMPILING.match(entry) for entry in log.split('Starting program "')[1:])
        return {found["key"]: Shader(**found.groupdict()) for found in dispatches if found}

    def describe(self) -> Description:
        return adapter.describe(self._build.version, self._capabilities, WHEEL)

    def kernels(self) -> None:
        """Only a plugin can list them."""
