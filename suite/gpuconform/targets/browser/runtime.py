"""Drives onnxruntime-web in a page, from inside a worker process."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from gpuconform.core.configuration import Description, Options
from gpuconform.core.errors import BadInput, one_line
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.program import Load, Run
from gpuconform.core.trace import TAP, Shader, Trace
from gpuconform.targets.browser import options, records, wire
from gpuconform.targets.browser.contexts import Answer, Page
from gpuconform.targets.browser.release import PACKAGE, Release
from gpuconform.targets.browser.tabs import PageDied, Tab
from gpuconform.targets.ort import errors, placements
from gpuconform.targets.runtime import Placement, Runtime, Stopped
from gpuconform_cases.case import Array
from gpuconform_cases.folders import external_tensors
from gpuconform_wgsl import uses_subgroups

_CPU = "CPUExecutionProvider"
_OLDER_THAN_THE_MODEL = re.compile(r"has (in|out)put size \d+ not in range|Unrecognized attribute", re.I)


class BrowserRuntime(Runtime):
    def __init__(self, tab: Tab, release: Release) -> None:
        super().__init__()
        self._tab, self._release = tab, release
        self._page = Page(tab, release)
        self._shaders: list[Shader] = []
        self._trace: Trace = ()

    def describe(self) -> Description:
        adapter, version = self._page.adapter, self._release.version
        offered = {name for name, spelt in options.FEATURES.items() if {*spelt} & {*adapter["features"]}}
        # The provider ignores an option that it does not know, so ask the binary.
        binary = self._release.wasm.read_bytes()
        offered |= {name for name in options.SWITCHES if (options.PROVIDER_PREFIX + name).encode() in binary}
        name = _adapter_name(adapter)
        browser = f"{self._tab.browser} {self._tab.version.partition('.')[0]}"
        size = adapter["subgroupMinSize"] if "subgroups" in offered else None
        return Description(
            version.partition("-")[0],
            name,
            ", ".join(filter(None, (browser, adapter["driver"].removeprefix(f"{name}: ")))),
            size,
            frozenset({TAP, *offered}),
            {PACKAGE: version, self._tab.browser.lower(): self._tab.version},
        )

    def reset(self, chosen: Options) -> None:
        self._setup = options.for_page(chosen, self.tap.pose)
        self._page.start_context(self._setup, self.tap)
        self._sessions: dict[str, Load] = {}
        self._locked: set[str] = set()
        self._on_device: dict[str, bytes] = {}
        """What each buffer holds there."""
        self._read_on_host: set[str] = set()
        self._has_f16 = "shader-f16" in {*self._page.adapter["features"]} - {*self._setup["hiddenFeatures"]}

    def load(self, load: Load) -> Placement:
        if load.resident and not load.captured:
            message = "a page keeps tensors on the device only under graph capture"
            raise Stopped(Ending.UNSUPPORTED, message, lacks="resident tensors")
        request = {"method": "load", "slot": load.model, "captured": load.captured}
        if isinstance(load.source, Path):
            answer, _ = self._ask(request | self._offer(load.source))
        else:
            answer, _ = self._ask(request, [load.source])
        placed, provider = placements.in_log(answer["log"]), self._release.provider.name
        if others := placed.keys() - {_CPU, provider}:
            raise BadInput(f"{self._release.bundle} holds {min(others)}, not {provider}")
        on_cpu = tuple(placed.get(_CPU, []))
        # Nodes are placed before their kernels are made, and a refusal by the CPU's says nothing of WebGPU.
        if answer["error"] and (placed.keys() == {_CPU} or load.under_test & {op for op, _ in on_cpu}):
            raise Stopped(Ending.UNSUPPORTED, "it fell back to the CPU, which refused it")
        self._raise_any_failure(answer, is_loading=True)
        self._sessions[load.model] = load
        self._locked.discard(load.model)
        # When one provider takes the whole graph, the log names no nodes.
        if placed.get(provider) == []:
            return Placement()
        on_webgpu = placed.get(provider, [])
        return Placement(frozenset(op for op, _ in on_webgpu), on_cpu, len(on_webgpu))

    def _offer(self, model: Path) -> dict[str, Any]:
        """The page fetches a model's files itself, as an application does."""
        offer = self._page.server.offer
        tensors = external_tensors(onnx.load(model, format="protobuf", load_external_data=False).graph)
        paths = {e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}
        files = [{"path": path, "data": offer(model.parent / path)} for path in paths]
        return {"url": offer(model), "externalData": files}

    def put(self, buffer: str, values: Array) -> None:
        if values.dtype.name == "float16" and not self._has_f16:
            raise _no_f16()
        if values.dtype.name not in wire.TYPES:
            message = f"no {values.dtype.name} tensor can cross to a page"
            raise Stopped(Ending.UNSUPPORTED, message, lacks=values.dtype.name)
        super().put(buffer, values)

    def run(self, run: Run) -> None:
        if run.model in self._locked:
            self.load(self._sessions[run.model])
        if self._sessions[run.model].resident:
            self._run_resident(run)
        else:
            feeds = {name: self.read(buffer) for name, buffer in run.inputs.items()}
            self._run(run, {"method": "run"}, feeds)

    def _run_resident(self, run: Run) -> None:
        wanted = {buffer: self.read(buffer) for buffer in (*run.inputs.values(), *run.outputs.values())}
        puts = {buffer: x for buffer, x in wanted.items() if x.tobytes() != self._on_device.get(buffer)}
        if others := {x.dtype.name for x in puts.values()} - wire.RESIDENT_TYPES:
            message = f"a page can keep no {min(others)} tensor on the device"
            raise Stopped(Ending.UNSUPPORTED, message, lacks=errors.CAPTURE)
        for name, buffer in run.inputs.items():
            if buffer in puts and buffer in self._read_on_host:
                raise errors.read_on_the_host(name)
        # After a failure, what the device holds is unknown.
        self._on_device = {buffer: held for buffer, held in self._on_device.items() if buffer not in wanted}
        names = {"inputs": [*run.inputs.items()], "outputs": [*run.outputs.items()]}
        ran = self._run(run, {"method": "runResident", **names}, puts)
        self._on_device |= {buffer: self.read(buffer).tobytes() for buffer in wanted}
        self._read_on_host.update(ran["readOnHost"])

    def _run(self, run: Run, request: dict[str, Any], tensors: dict[str, Array]) -> dict[str, Any]:
        layouts, data = wire.encode(tensors)
        # An exception can leave its session locked, so that a second run would wait for ever.
        self._locked.add(run.model)
        ran, outputs = self._ask(request | {"slot": run.model, "layouts": layouts}, data)
        self._raise_any_failure(ran)
        self._locked.remove(run.model)
        self._refuse_foreign_subgroups()
        self.buffers |= zip(run.outputs.values(), map(wire.decode, ran["layouts"], outputs), strict=True)
        return ran

    def _refuse_foreign_subgroups(self) -> None:
        """A result at a subgroup size that the posed GPU never has would say nothing of that GPU."""
        if self.tap.is_dry or not (self.tap.pose and self.tap.pose.subgroup_sizes):
            return
        (least, greatest), size = self.tap.pose.subgroup_sizes, self._page.adapter["subgroupMinSize"] or 0
        if not least <= size <= greatest and any(uses_subgroups(shader.source) for shader in self._shaders):
            message = (
                f"its shaders use subgroups, which have {size} lanes here and {least} to {greatest} there"
            )
            raise Stopped(Ending.UNSUPPORTED, message, lacks="the posed GPU's subgroups")

    def drop(self, model: str) -> None:
        """The page releases its sessions when the next context starts."""
        del self._sessions[model]

    def take_shaders(self) -> list[Shader]:
        taken, self._shaders = self._shaders, []
        return taken

    def take_trace(self) -> Trace:
        taken, self._trace = self._trace, ()
        return taken

    def _ask(self, request: dict[str, Any], attachments: Sequence[bytes] = ()) -> Answer:
        try:
            answer, returned = self._page.ask(request, attachments)
        finally:
            self._page.server.withdraw_offers()
        self._shaders += records.shaders(answer)
        if self.tap.traces:
            self._trace += tuple(records.trace(answer))
        return answer, returned

    def _raise_any_failure(self, answer: dict[str, Any], *, is_loading: bool = False) -> None:
        if not answer["error"]:
            return
        failed = errors.failure(answer["error"])
        if not self._has_f16 and re.search(r"requires f16|'f16' (type|extension)", failed.message):
            raise _no_f16()
        if self._setup["limits"] and not self.tap.pose and "exceeds WebGPU maximum" in failed.message:
            raise Stopped(Ending.UNSUPPORTED, failed.message, lacks="a higher limit")
        if is_loading and _OLDER_THAN_THE_MODEL.search(failed.message):
            raise Stopped(Ending.UNSUPPORTED, failed.message)
        # Some errors have nothing but their status code.
        message = failed.message or one_line(answer["error"])
        raise Stopped(Ending.CRASH if answer["fatal"] else failed.ending, message, lacks=failed.lacks)

    def failure(self, error: Exception) -> Observation:
        if not isinstance(error, PageDied):
            raise error
        return Observation(Ending.CRASH, one_line(error))


def _adapter_name(adapter: dict[str, Any]) -> str:
    """Lavapipe runs under SwiftShader's ids, so only its description tells the two apart."""
    if adapter["description"].startswith("llvmpipe"):
        return "llvmpipe"
    if adapter["architecture"] == "swiftshader":
        return "SwiftShader"
    return str(adapter["description"] or "{vendor} {architecture}".format_map(adapter))


def _no_f16() -> Stopped:
    return Stopped(Ending.UNSUPPORTED, "the device lacks shader-f16", lacks="f16")
