"""All that `check` found out about one model on one target."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gpuconform.analysis.checking.examination import Examination
from gpuconform.analysis.checking.fixing import Fix
from gpuconform.analysis.checking.known_faults import KnownMatch
from gpuconform.analysis.checking.workaround import Search, Workaround
from gpuconform.analysis.localising.records import BadNode, Why
from gpuconform.core.configuration import Description, Options
from gpuconform.core.finding import Blame
from gpuconform.core.status import Status
from gpuconform.core.verdict import Flaw
from gpuconform.models.case import ModelCase
from gpuconform.models.subject import Subject
from gpuconform.numerics import gaps
from gpuconform.oracle.flat_run import ADDED, NodeName
from gpuconform.targets.ort.options import OPTIMIZATION


@dataclass(frozen=True)
class Texts:
    """What the oracle and the target each write after the prompt."""

    on_cpu: str
    on_target: str


@dataclass(frozen=True)
class ModelReport:
    subject: Subject
    target: str
    description: Description
    given_options: Options
    found: Examination
    webgpu_nodes: int | None
    search: Search = field(default_factory=lambda: Search(None, []))
    known: Sequence[KnownMatch] = ()
    fix: Fix | None = None
    texts: Texts | None = None
    findings: Sequence[str] = ()
    is_accepted: bool = False
    """It fails, but only as the user's expectations list."""

    @property
    def status(self) -> Status:
        return self.found.status

    @property
    def bad(self) -> list[BadNode]:
        return self.found.bad

    @property
    def workaround(self) -> Workaround | None:
        return self.search.found

    @property
    def options(self) -> dict[str, str] | None:
        """Those under which the model passes on this target."""
        return dict(self.workaround.options) if self.workaround and self.workaround.options else None

    @property
    def passing_release(self) -> str | None:
        return self.workaround.target if self.workaround and not self.workaround.options else None

    @property
    def cpu_nodes(self) -> list[NodeName]:
        labels = (label for cold in self.found.diagnosis.colds for label in cold.observation.cpu_nodes)
        nodes = (NodeName(*label.partition(" ")[::2]) for label in dict.fromkeys(labels))
        return [node for node in nodes if not node.name.startswith(ADDED)]

    @property
    def blame(self) -> Blame | None:
        if not self.status.fails:
            return None
        if self.bad and all(bad.why.blame is Blame.MODEL for bad in self.bad):
            return Blame.MODEL
        is_one_kernel = any(bad.why in (Why.ALONE, Why.POISONED) for bad in self.bad)
        is_a_rewrite = list(self.options or ()) == [OPTIMIZATION] and not is_one_kernel
        return Blame.OPTIMIZER if is_a_rewrite else Blame.PROVIDER

    @property
    def is_safe_under_capture(self) -> bool | None:
        status = self.found.capture.status
        return status is Status.PASS if status.is_judged else None

    @property
    def f32_may_help(self) -> bool:
        """True if the model has f16, and what goes wrong is a matter of its range or its digits."""
        overflows = any(flaw is Flaw.FINITENESS for bad in self.bad for _, flaw in bad.verdict.flaws)
        return self.subject.uses_f16 and (overflows or self.blame is Blame.MODEL)

    @property
    def wrong_outputs(self) -> list[int]:
        """Their places."""
        flaws = (
            flaw for result in self.found.results if result.status.fails for flaw in result.verdict.flaws
        )
        return sorted({place for place, _ in flaws})

    def main_gap(self) -> gaps.Gap | None:
        """Of the main output, on the set of inputs where it is furthest off. None if it never ran."""
        place = self.subject.main_output
        each = (
            gaps.gap_of(outputs[place], expected[place], place)
            for result in self.found.results
            if (outputs := result.observation.outputs) and isinstance(result.case, ModelCase)
            if len(outputs) == len(expected := result.case.due(result.step.draw))
        )
        return max(each, key=lambda gap: gap.share, default=None)

    @property
    def from_f32(self) -> gaps.Gap | None:
        """Of the main output on the target, from that of the f32 model on the CPU."""
        outputs, place = self.found.diagnosis.colds[0].observation.outputs, self.subject.main_output
        if not outputs or self.subject.in_f32 is None:
            return None
        return gaps.gap_of(outputs[place].astype(self.subject.in_f32.dtype), self.subject.in_f32, place)

    @property
    def disputed_outputs(self) -> list[tuple[int, gaps.Gap]]:
        """The sets of a case folder whose stored outputs are not what the oracle gives, and by how much."""
        case = self.subject.case
        each = ((n, gaps.widest(s.stored or [], case.due(n))) for n, s in enumerate(case.sets))
        return [(number, gap) for number, gap in each if gap.share > gaps.ALIKE * case.level]
