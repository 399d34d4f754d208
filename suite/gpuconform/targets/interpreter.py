"""Takes a runtime through a program, inside a worker process, and reports each step as it ends."""

import pkgutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gpuconform.core.configuration import Description
from gpuconform.core.errors import USER_ERRORS
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.program import Drop, Instruction, Load, Program, Put, Read, Run
from gpuconform.core.trace import Shader, TapRequest
from gpuconform.targets.runtime import Op, Placement, Runtime, Stopped
from gpuconform_cases.case import Array

_SHAPE_OPS = {"Shape", "Size", "Gather", "Concat", "Squeeze", "Unsqueeze", "Reshape", "Identity"}


class Interpreter:
    def __init__(self, runtime: str, *arguments: object) -> None:
        self.runtime: Runtime = pkgutil.resolve_name(runtime)(*arguments)
        self._placements: dict[str, Placement] = {}
        self._recorded: dict[str, tuple[Shader, ...]] = {}

    def describe(self) -> Description:
        return self.runtime.describe()

    def kernels(self) -> Mapping[Op, set[str]] | None:
        return self.runtime.kernels()

    def execute(self, program: Program, tap: TapRequest) -> Iterator[Observation | bool]:
        """First whether the cache is cold, and if it is, an observation for each `Read`."""
        self._placements.clear()
        self._recorded.clear()
        self.runtime.buffers.clear()
        self.runtime.tap = tap
        self.runtime.reset(program.options)
        yield (is_cold := not self.runtime.needs_a_new_process())
        if not is_cold:
            return
        *blocks, rest = program.blocks()
        for block in blocks:
            yield self._observe(block)
        for instruction in rest:
            self.perform(instruction)
        self.runtime.buffers.clear()

    def perform(self, instruction: Instruction) -> list[Array] | None:
        match instruction:
            case Load(model):
                if model not in self._placements:
                    self._placements[model] = self.runtime.load(instruction)
                if reason := _fallback(self._placements[model], instruction.under_test):
                    raise Stopped(Ending.UNSUPPORTED, reason)
            case Put(buffer, values):
                self.runtime.put(buffer, values)
            case Run():
                self.runtime.run(instruction)
            case Read(buffers):
                return [self.runtime.read(buffer) for buffer in buffers]
            case Drop(model):
                if self._placements.pop(model, None):
                    self.runtime.drop(model)
        return None

    def _observe(self, block: Sequence[Instruction]) -> Observation:
        started = time.perf_counter()
        seen, shaders = self._attempt(block), tuple(dict.fromkeys(self.runtime.take_shaders()))
        # A shader that fails while it is being written is logged as started, and never compiled.
        if seen.ending is Ending.RESULT and (stale := [shader for shader in shaders if not shader.source]):
            message = f"the cache cannot be shown to have been cold: {stale[0].key!r} was not seen compiled"
            seen = Observation(Ending.UNSUPPORTED, message)
        for model in (i.model for i in block if isinstance(i, Load) and i.captured):
            # A replay runs the shaders that were recorded, though no runtime shows their keys again.
            shaders = self._recorded[model] = self._recorded.get(model) or shaders
        placements = [self._placements.get(i.model, Placement()) for i in block if isinstance(i, Load)]
        seen = replace(
            seen,
            shaders=tuple(shader for shader in shaders if shader.source),
            cpu_nodes=tuple(f"{op} {name}".strip() for placed in placements for op, name in placed.on_cpu),
            webgpu_count=placements[-1].webgpu_count if placements else None,
            trace=self.runtime.take_trace(),
            seconds=time.perf_counter() - started,
        )
        return self.runtime.conclude(seen)

    def _attempt(self, block: Sequence[Instruction]) -> Observation:
        """The exception stays in here, since its traceback would keep a model and so the cache alive."""
        try:
            return Observation(outputs=[self.perform(instruction) for instruction in block][-1])
        except Stopped as stopped:
            return stopped.observation
        except USER_ERRORS:
            raise
        except Exception as error:
            return self.runtime.failure(error)


def _fallback(placement: Placement, under_test: frozenset[str]) -> str:
    """Why a result would not count as WebGPU's."""
    if placement.on_webgpu is None:
        return ""
    on_cpu = {op for op, _ in placement.on_cpu}
    # A runtime replaces an op that it has no kernel for with the op's body, which is then under test.
    is_inlined = under_test and not under_test & (placement.on_webgpu | on_cpu)
    if fallen := on_cpu - _SHAPE_OPS if is_inlined else on_cpu & under_test:
        return f"{', '.join(sorted(fallen))} fell back to the CPU"
    return "" if placement.on_webgpu else "no node ran on WebGPU"
