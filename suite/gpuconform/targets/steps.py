"""A finding's program as a list of runs, for the reproductions that have no buffers of their own."""

from dataclasses import dataclass

from gpuconform.core.evidence import Evidence
from gpuconform.core.program import Load, Put, Read, Run
from gpuconform_cases.case import Array, Feeds


@dataclass(frozen=True)
class StoredStep:
    name: str
    load: Load
    feeds: Feeds
    answer: list[Array] | None

    @property
    def source(self) -> bytes:
        assert isinstance(self.load.source, bytes), "evidence with external data is not stored"
        return self.load.source


def steps_of(evidence: Evidence) -> list[StoredStep]:
    """One for each `Read`, with the run before it."""
    steps: list[StoredStep] = []
    buffers: dict[str, Array] = {}
    loads: dict[str, Load] = {}
    for instruction in evidence.program.instructions:
        match instruction:
            case Load(model):
                loads.setdefault(model, instruction)
            case Put(buffer, values):
                buffers[buffer] = values
            case Run(model, inputs):
                ran = loads[model], {name: buffers[buffer] for name, buffer in inputs.items()}
            case Read(_, name):
                steps.append(StoredStep(name, *ran, evidence.answer(len(steps))))
    return steps
