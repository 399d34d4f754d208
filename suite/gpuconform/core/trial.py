"""Trials: ordered steps from a cold cache. They are the unit of scheduling, replay and shrinking."""

from collections.abc import Callable
from dataclasses import dataclass, replace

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
    captured: bool = False
    """It runs under graph capture, with its tensors on the device."""

    @staticmethod
    def of(case: Case, draw: int = 0, *, dynamic: bool = False, captured: bool = False) -> "Step":
        return Step((case,), draw, dynamic, captured)

    @staticmethod
    def parse(text: str, find: Callable[[str], Case]) -> "Step":
        """The inverse of `str`: `A & B #1 #dynamic`."""
        ids, *marks = (part.strip() for part in text.split(" #"))
        draws = [int(mark) for mark in marks if mark.isdecimal()]
        cases = tuple(map(find, ids.split(_JOINED)))
        step = Step(cases, max(draws, default=0), "dynamic" in marks, "captured" in marks)
        if len(marks) != len(draws) + step.dynamic + step.captured or any(
            step.draw >= c.draws for c in cases
        ):
            raise BadInput(
                f"step {text!r} may end only in ' #N' (a set of inputs it has), ' #dynamic' or ' #captured'"
            )
        if step.captured and (step.dynamic or len(cases) > 1):
            raise BadInput(f"step {text!r}: only one case with fixed extents can be captured")
        return step

    def __str__(self) -> str:
        marks = (self.draw, self.dynamic and "dynamic", self.captured and "captured")
        return _JOINED.join(case.id for case in self.cases) + "".join(f" #{mark}" for mark in marks if mark)

    def only(self, case: Case) -> "Step":
        return replace(self, cases=(case,))

    @property
    def uncaptured(self) -> "Step":
        return replace(self, captured=False)

    @property
    def case(self) -> Case:
        """Of a step that has only one."""
        [case] = self.cases
        return case

    @property
    def slot(self) -> str:
        """Steps of a trial with the same slot run the same loaded model."""
        return f"dynamic {self.cases[0].shape_class}" if self.dynamic else str(replace(self, draw=0))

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
        if any(step.captured for step in steps):
            mode = Mode.CAPTURED
        else:
            mode = Mode.COLD if len(steps) == 1 and len(steps[0].cases) == 1 else Mode.PAIRED
        return Trial(" ; ".join(map(str, steps)), mode, steps)

    @property
    def cases(self) -> set[Case]:
        return {case for step in self.steps for case in step.cases}
