"""Trials: ordered steps from a cold cache. They are the unit of scheduling, replay and shrinking."""

from collections.abc import Callable
from dataclasses import dataclass

from gpuconform.core.errors import BadInput
from gpuconform.core.status import Mode
from gpuconform_cases.case import Array, Case

_JOINED = " & "


@dataclass(frozen=True)
class Step:
    """One run of one loaded model."""

    cases: tuple[Case, ...]
    """Several make one graph, side by side."""
    draw: int = 0
    dynamic: bool = False
    """Its extents are symbolic, so that it shares a loaded model with cases that differ only in shape."""

    @staticmethod
    def of(case: Case, draw: int = 0, *, dynamic: bool = False) -> "Step":
        return Step((case,), draw, dynamic)

    @staticmethod
    def parse(text: str, find: Callable[[str], Case]) -> "Step":
        """The inverse of `str`: `A & B #1 #dynamic`."""
        ids, *marks = (part.strip() for part in text.split(" #"))
        draws = [int(mark) for mark in marks if mark.isdecimal()]
        step = Step(tuple(map(find, ids.split(_JOINED))), max(draws, default=0), "dynamic" in marks)
        if len(marks) != len(draws) + step.dynamic or any(step.draw >= case.draws for case in step.cases):
            raise BadInput(f"step {text!r} may end only in ' #N', for a set of inputs it has, or ' #dynamic'")
        return step

    def __str__(self) -> str:
        marks = [f" #{mark}" for mark in (self.draw, self.dynamic and "dynamic") if mark]
        return _JOINED.join(case.id for case in self.cases) + "".join(marks)

    def only(self, case: Case) -> "Step":
        return Step((case,), self.draw, self.dynamic)

    @property
    def case(self) -> Case:
        """Of a step that has only one."""
        [case] = self.cases
        return case

    @property
    def slot(self) -> str:
        """Steps of a trial with the same slot run the same loaded model."""
        return f"dynamic {self.cases[0].shape_class}" if self.dynamic else str(Step(self.cases))

    def share_of(self, case: Case, outputs: list[Array]) -> list[Array]:
        """The outputs that belong to one of its cases."""
        if len(self.cases) == 1:
            return outputs
        counts = [len(member.outputs) for member in self.cases]
        place = self.cases.index(case)
        return outputs[sum(counts[:place]) :][: counts[place]]


@dataclass(frozen=True)
class Trial:
    id: str
    mode: Mode
    steps: tuple[Step, ...]
    against_cold: bool = True
    """Whether every case is also held to its cold result bit for bit, or rerun cold only if it fails."""

    @staticmethod
    def of(*steps: Step) -> "Trial":
        """A short trial, named after its steps."""
        mode = Mode.COLD if len(steps) == 1 and len(steps[0].cases) == 1 else Mode.PAIRED
        return Trial(" ; ".join(map(str, steps)), mode, steps)

    @property
    def cases(self) -> set[Case]:
        return {case for step in self.steps for case in step.cases}
