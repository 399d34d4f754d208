"""Drives onnxruntime-web in a page, from inside a worker process."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import onnx
from playwright.sync_api import Error, Page, sync_playwright

from gpuconform.errors import BadInput, one_line
from gpuconform.status import Status
from gpuconform.targets import ort_errors
from gpuconform.targets.base import Description, ModelSource, Options, Outcome, Shader, Work
from gpuconform.targets.browser import chromium, log, options, wire
from gpuconform.targets.browser.release import PACKAGE, Release
from gpuconform.targets.browser.server import Server
from gpuconform_cases.folders import external_tensors
from gpuconform_ref.features import FEATURES

PAGE = Path(__file__).with_name("page")

_CPU = "CPUExecutionProvider"
_NO_F16 = "the device lacks shader-f16"
_OLDER_THAN_THE_MODEL = re.compile(
    r"has (in|out)put size \d+ not in range|Unrecognized attribute|is not a registered|No Op registered", re.I
)


class BrowserRuntime:
    def __init__(self, program: str, release: Release) -> None:
        self._program, self._release = program, release
        self._server = Server(
            {file.name: file for file in (*PAGE.iterdir(), *release.bundle.parent.iterdir())}
        )
        self._playwright = sync_playwright().start()
        self._page: Page | None = None
        self._adapter = self._call("adapter")
        if self._adapter is None:
            raise BadInput(f"{program} offers no WebGPU adapter; update it, or set {chromium.SETTING}")

    def _call(self, function: str, argument: object = None) -> Any:
        if self._page is None:
            self._browser = chromium.launch(self._playwright, self._program)
            self._page = self._browser.new_page(viewport={"width": 64, "height": 64})
            self._page.goto(f"{self._server.url}index.html")
        # As JSON text, which crosses far faster than the objects that Playwright would make of it.
        return json.loads(self._page.evaluate("text => answer(text)", json.dumps([function, argument])))

    def describe(self) -> Description:
        adapter, version = self._adapter, self._release.version
        offered = {
            name for name, feature in FEATURES.items() if {*feature.device_features} & {*adapter["features"]}
        }
        # The provider ignores an option that it does not know, so ask the binary.
        if f"webgpuexecutionprovider.{options.INT64}".encode() in self._release.wasm.read_bytes():
            offered.add(options.INT64)
        return Description(
            version.partition("-")[0],
            adapter["name"],
            f"Chromium {self._browser.version.partition('.')[0]}",
            adapter["subgroupSize"] if "subgroups" in offered else None,
            frozenset(offered),
            {PACKAGE: version, "chromium": self._browser.version},
        )

    def reset(self, chosen: Options) -> None:
        self._setup, self._started = options.for_page(chosen), False
        self._placements: dict[str, dict[str, list[tuple[str, str]]]] = {}
        self._has_f16 = "shader-f16" in {*self._adapter["features"]} - {*self._setup["hiddenFeatures"]}

    def run(self, work: Work) -> Outcome:
        types = {values.dtype.name for values in work.feeds.values()}
        if "float16" in types and not self._has_f16:
            return Outcome(failure=Status.UNSUPPORTED, message=_NO_F16)
        if foreign := sorted(types - wire.TYPES.keys()):
            return Outcome(failure=Status.UNSUPPORTED, message=f"no {foreign[0]} tensor can cross to a page")
        try:
            return self._attempt(work)
        except Error as error:
            # After its GPU process or a tab has died, a browser may refuse WebGPU, so the next is a new one.
            self._page = None
            self._browser.close()
            return Outcome(failure=Status.CRASH, message=one_line(error.message.partition("\n")[0]))
        finally:
            self._server.offered.clear()

    def _attempt(self, work: Work) -> Outcome:
        if not self._started:
            release = {"bundle": self._release.bundle.name, "module": self._release.provider.module}
            self._call("startCold", release | {"setup": self._setup})
            self._started = True
        if work.slot not in self._placements:
            loaded = self._call("load", {"slot": work.slot, **self._offer(work.model)})
            if loaded["error"]:
                return self._failure(loaded)
            self._placements[work.slot] = log.placement(loaded["log"])
        placed = self._placements[work.slot]
        on_cpu = placed.get(_CPU, [])
        names = tuple(f"{op} {name}".strip() for op, name in on_cpu)
        if others := placed.keys() - {_CPU, self._release.provider.name}:
            raise BadInput(f"{self._release.bundle} holds {min(others)}, not {self._release.provider.name}")
        on_webgpu = placed.get(self._release.provider.name)
        # When one provider takes the whole graph, the log names no nodes.
        takes_all = on_webgpu == []
        types = [{op for op, _ in nodes} for nodes in (on_webgpu or [], on_cpu)]
        if not takes_all and (message := work.fallback(*types)):
            return Outcome(failure=Status.UNSUPPORTED, message=message, cpu_nodes=names)
        return dataclasses.replace(self._infer(work), cpu_nodes=names)

    def _offer(self, model: ModelSource) -> dict[str, object]:
        files = []
        if isinstance(model, Path):
            tensors = external_tensors(onnx.load(model, format="protobuf", load_external_data=False).graph)
            paths = {e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}
            files = [{"path": path, "data": self._server.offer(model.parent / path)} for path in paths]
        return {"model": self._server.offer(model), "externalData": files}

    def _infer(self, work: Work) -> Outcome:
        layouts, data = wire.encode(work.feeds)
        ran = self._call("run", {"slot": work.slot, "layouts": layouts, "inputs": self._server.offer(data)})
        if None in ran["shaders"]:
            message = "the cache cannot be shown to have been cold: a shader ran that was not seen compiled"
            return Outcome(failure=Status.UNSUPPORTED, message=message)
        if ran["error"]:
            # An exception can leave its session locked, so that a second run would wait for ever.
            del self._placements[work.slot]
            return self._failure(ran)
        return Outcome([wire.decode(**output) for output in ran["outputs"]], shaders=_shaders(ran))

    def _failure(self, answer: dict[str, Any]) -> Outcome:
        message = ort_errors.message_of(answer["error"])
        if not self._has_f16 and re.search(r"requires f16|'f16' (type|extension)", message):
            return Outcome(failure=Status.UNSUPPORTED, message=_NO_F16)
        outgrew_limit = self._setup["limits"] and "exceeds WebGPU maximum" in message
        declined = outgrew_limit or ort_errors.declines(message) or _OLDER_THAN_THE_MODEL.search(message)
        failure = Status.CRASH if answer["fatal"] else Status.UNSUPPORTED if declined else Status.ERROR
        return Outcome(failure=failure, message=message, shaders=_shaders(answer))


def _shaders(answer: dict[str, Any]) -> tuple[Shader, ...]:
    """The sources are those that the device was given. Only their keys come from the log."""
    dispatched, keys = answer["dispatched"], log.keys(answer["log"])
    if len(keys) != len(dispatched):
        keys = [""] * len(dispatched)
    used = (
        (answer["shaders"][place], key) for place, key in dict.fromkeys(zip(dispatched, keys, strict=True))
    )
    # The native provider labels nothing, but begins each key with its program's name.
    return tuple(
        Shader(seen.get("label") or re.split(r"[\[:]", key)[0], key, seen["code"]) for seen, key in used
    )
