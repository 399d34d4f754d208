"""Sends a runtime's commands to the simulator, in place of the device."""

import functools
import re
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

import numpy as np

import gpuconform_wgsl as wgsl
from gpuconform.core.errors import one_line
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.simulation import A_SIMULATOR, Hazard, Simulation
from gpuconform.core.trace import TapRequest
from gpuconform.targets.tap.recorder import Binding, Buffer, Clear, Command, Copy, Launch, Recorder
from gpuconform_cases.case import Array

MAX_STEPS = 250_000
"""For all the dispatches of one step. That is a few seconds."""
_MOST_PADDING = 15
_NUMBER = re.compile(r"\b\d+[iu]?\b")

_shader = functools.lru_cache(maxsize=256)(wgsl.Shader)


def recorder_for(request: TapRequest) -> Recorder:
    return Simulator(size) if (size := request.simulated_subgroup_size) else Recorder(request.readbacks)


class Simulator(Recorder):
    """It holds the contents of the buffers. The device's own are never read."""

    def __init__(self, subgroup_size: int) -> None:
        super().__init__()
        self._subgroup_size = subgroup_size
        self._contents = weakref.WeakKeyDictionary[Buffer, wgsl.Buffer]()
        self._hazards: dict[wgsl.Report, Hazard] = {}
        """Of all steps, since a stray value may reach an output in a later one."""
        self._begin_step()

    def _begin_step(self) -> None:
        self._found: list[wgsl.Report] = []
        self._readbacks: list[wgsl.Buffer] = []
        self._inexact: frozenset[str] = frozenset()
        self._ways: defaultdict[wgsl.Shader, set[wgsl.Way]] = defaultdict(set)
        self._steps_left = MAX_STEPS
        self._problem: Exception | None = None

    def _buffer(self, buffer: Buffer) -> wgsl.Buffer:
        if buffer not in self._contents:
            self._contents[buffer] = wgsl.Buffer.empty(buffer.size)
        return self._contents[buffer]

    def write(self, buffer: Buffer, offset: int, data: bytes | memoryview) -> None:
        super().write(buffer, offset, data)
        self._buffer(buffer).write(offset, np.frombuffer(data, np.uint8))

    def read(self, span: Binding) -> Array:
        super().read(span)
        self._readbacks.append(readback := wgsl.Buffer.empty(span.size))
        readback.copy(0, self._buffer(span.buffer), span.offset, span.size)
        return readback.data

    def perform(self, command: Command) -> None:
        super().perform(command)
        match command:
            case Copy(source, (buffer, offset, size)):
                self._buffer(buffer).copy(offset, self._buffer(source.buffer), source.offset, size)
            case Clear((buffer, offset, size)):
                self._buffer(buffer).write(offset, np.zeros(size, np.uint8))
            case Launch() if not self._problem:
                # The runtime has no way to hear of it, so it goes on, and `conclude` drops its outputs.
                try:
                    self._launch(command)
                except wgsl.LimitExceeded:
                    self._problem = wgsl.LimitExceeded(f"{command.pipeline.label or 'a kernel'} at this size")
                except wgsl.SimulationError as error:
                    self._problem = type(error)(f"{command.pipeline.label}: {error}")

    def _launch(self, launch: Launch) -> None:
        pipeline, grid = launch.pipeline, launch.grid
        if isinstance(grid, Binding):
            grid = tuple(self._buffer(grid.buffer).data[grid.offset :][: grid.size].view(np.uint32).tolist())
        shader = _shader(pipeline.source, pipeline.label)
        outcome = shader.dispatch(
            grid,
            {
                slot: wgsl.Binding(self._buffer(buffer), *at)
                for slot, (buffer, *at) in launch.bindings.items()
            },
            overrides=dict(pipeline.overrides),
            subgroup_size=self._subgroup_size,
            max_steps=self._steps_left,
        )
        self._steps_left -= outcome.steps
        self._inexact |= outcome.inexact
        self._ways[shader] |= outcome.ways
        for report in outcome.hazards:
            detail = f"{report.detail}, in {' and '.join(map(str, report.invocations))}"
            self._hazards[report] = Hazard(
                pipeline.label, report.kind.value, report.variable, report.line, detail, pipeline.source
            )
        self._found += (report for report in outcome.hazards if not report.kind.gives_stray_value)

    def conclude(self, seen: Observation) -> Observation:
        """The step's observation, with what the simulator has to add."""
        reports = self._found + [r for read in self._readbacks for r in _strays_in(read, seen.outputs or [])]
        # Not every runtime labels its pipelines.
        kernels = {shader.source: shader.kernel for shader in seen.shaders}
        hazards = (self._hazards[report] for report in dict.fromkeys(reports))
        named = tuple(replace(each, kernel=each.kernel or kernels.get(each.source, "")) for each in hazards)
        ways: defaultdict[str, bool] = defaultdict(bool)
        for shader, taken in self._ways.items():
            for way, is_taken in _ways_in_words(shader, taken):
                ways[f"{shader.name or kernels.get(shader.source, '')}: {way}"] |= is_taken
        readbacks = tuple(each.data.tobytes() for each in self._readbacks)
        simulation = Simulation(named, self._inexact, dict(ways), readbacks)
        if isinstance(self._problem, wgsl.InvalidShader):
            # If the runtime has passed on the compiler's own words, they say more.
            message = seen.message or one_line(self._problem)
            seen = replace(seen, ending=Ending.ERROR, message=message, outputs=None)
        elif self._problem:
            message = f"the simulator cannot run {self._problem}"
            seen = replace(seen, ending=Ending.UNSUPPORTED, message=message, lacks=A_SIMULATOR, outputs=None)
        self._begin_step()
        return replace(seen, simulation=simulation)


def _ways_in_words(shader: wgsl.Shader, taken: Set[wgsl.Way]) -> Iterator[tuple[str, bool]]:
    """Numbers are masked, so that the variants of one kernel add up."""
    reached = {way[:2] for way in taken}
    for way in shader.ways:
        if way[:2] in reached:
            statement = shader.lines[way.line - 1].strip().partition("{")[0].strip()
            yield f"{_NUMBER.sub('#', statement)}: {way.name}", way in taken


def _strays_in(readback: wgsl.Buffer, outputs: Sequence[Array]) -> list[wgsl.Report]:
    """A readback ends in padding. Only the output that it became says where that starts."""
    if not readback.strays:
        return []
    data = readback.data.tobytes()
    sizes = [y.nbytes for y in outputs if isinstance(y, np.ndarray) and data.startswith(y.tobytes())]
    least = len(data) - _MOST_PADDING
    end = min((size for size in sizes if size >= least), default=least)
    return [report for report, where in readback.strays.items() if where[:end].any()]
