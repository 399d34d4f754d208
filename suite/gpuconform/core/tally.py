"""What a batch, or a whole run, came to on one target."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuconform.core.finding import Assessment
from gpuconform.core.status import Status


@dataclass
class TraceChanges:
    """How a build's traces differ from its baseline's."""

    traced: set[str] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)
    """Both hold the ids of cases."""
    kernels: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each kernel that changed, a row with one pair of its shaders and the cases in which it did."""
    reached_texts: set[str] = field(default_factory=set)
    """The shader text that only one of the libraries has, as far as some case reaches it."""
    keyed: dict[tuple[str, str, str, str], str] = field(default_factory=dict)
    """A case for each op, kernel and hashes of a key and a source, so that the hunt sees what did not run."""

    def add(self, other: "TraceChanges") -> None:
        self.traced |= other.traced
        self.changed |= other.changed
        self.reached_texts |= other.reached_texts
        self.keyed |= other.keyed
        for row in other.kernels.values():
            self.add_kernel(row)

    def add_kernel(self, row: dict[str, Any]) -> None:
        self.kernels.setdefault(row["kernel"], row | {"case_ids": set()})["case_ids"].update(row["case_ids"])


@dataclass
class Tally:
    target: str
    counts: Counter[Status] = field(default_factory=Counter)
    unexpected: int = 0
    open_results: int = 0
    findings: list[dict[str, Any]] = field(default_factory=list)
    """As rows of the store."""
    unexpected_passes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusal: str = ""
    """The first reason why a step gave nothing to judge."""
    unsupported: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Results, by op and reason."""
    traces: TraceChanges = field(default_factory=TraceChanges)
    gave_up: bool = False
    """Trials were left out, because too many cases hung."""

    @staticmethod
    def of(
        target: str, assessed: Sequence[Assessment], findings: list[dict[str, Any]], notes: list[str]
    ) -> "Tally":
        verdicts = [assessment.result.verdict for assessment in assessed]
        return Tally(
            target,
            Counter(verdict.status for verdict in verdicts),
            sum(not assessment.expected for assessment in assessed),
            sum(bool(verdict.open_elements) for verdict in verdicts),
            findings,
            [
                f"{a.result.trial.id} passes, but is listed as {a.fixes.finding_id}: {a.fixes.reason}"
                for a in assessed
                if a.fixes
            ],
            notes,
            next((verdict.message for verdict in verdicts if not verdict.status.is_judged), ""),
            Counter(
                (a.result.case.op, a.result.verdict.message)
                for a in assessed
                if a.result.status is Status.UNSUPPORTED
            ),
        )

    def add(self, other: "Tally") -> None:
        self.counts += other.counts
        self.unexpected += other.unexpected
        self.open_results += other.open_results
        self.findings += other.findings
        self.unexpected_passes += other.unexpected_passes
        self.notes += other.notes
        self.unsupported += other.unsupported
        self.traces.add(other.traces)
        self.refusal = self.refusal or other.refusal
        self.gave_up |= other.gave_up

    @property
    def judged_any(self) -> bool:
        return any(status.is_judged for status in self.counts)
