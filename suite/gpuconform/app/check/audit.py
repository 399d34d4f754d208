"""Tells rounding that grew from a fault, by judging the tensors that the target computed inside the model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpuconform.app.check import flips
from gpuconform.app.check.pieces import Trace, element_type
from gpuconform.core.distance import distance
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result, Verdict
from gpuconform.execution.examiner import Examiner
from gpuconform.oracle.inspector import Inspector
from gpuconform.planning.programs import feeds_of
from gpuconform_cases.case import Array, Feeds
from gpuconform_cases.folders import FileCase

# Exposing tensors may undo a fusion. The run still counts if it moves this little of the difference.
_SAME_RUN = 0.01


@dataclass(frozen=True)
class Audit:
    wrong: tuple[int, Verdict] | None
    """The first node whose result is wrong, given the target's own values before it."""
    is_rounding: bool
    flip: str


class _Exposed(FileCase):
    def __init__(self, file: Path, feeds: Feeds) -> None:
        super().__init__(file, file.name)
        self.path, self._feeds = file, feeds

    def feeds(self, draw: int) -> Feeds:
        return self._feeds


class Auditor:
    def __init__(self, inspector: Inspector, examiner: Examiner, scratch: Path) -> None:
        self._inspector, self._examiner, self._scratch = inspector, examiner, scratch
        self._copies: dict[tuple[str, ...], Path] = {}

    def audit(self, cold: Result, trace: Trace) -> Audit | None:
        """None if the difference goes away whenever the model's inside is looked at."""
        outputs, expected = cold.observation.outputs, self._examiner.truth(cold.step).outputs
        if outputs is None or expected is None:
            return None
        feeds, names = feeds_of(cold.step), trace.outline.outputs
        for inner in _exposures(trace):
            [seen] = self._examiner.executor.run([Step.of(_Exposed(self._copy(trace, inner), feeds))])
            if seen.outputs is None:
                continue
            if largest_gap(seen.outputs, outputs) <= _SAME_RUN * largest_gap(outputs, expected):
                return self._judged(trace, feeds, dict(zip([*names, *inner], seen.outputs, strict=True)))
        return None

    def _copy(self, trace: Trace, inner: tuple[str, ...]) -> Path:
        if inner not in self._copies:
            self._copies[inner] = self._scratch / f"exposed_{len(self._copies)}.onnx"
            self._inspector.expose({name: element_type(trace[name]) for name in inner}, self._copies[inner])
        return self._copies[inner]

    def _judged(self, trace: Trace, feeds: Feeds, seen: Feeds) -> Audit:
        writers = {name: n for n, node in enumerate(trace.outline.nodes) for name in node.output if name}
        seen = {name: seen[name] for name in writers if name in seen}
        for name, got in seen.items():
            # The oracle could not go on from such a tensor.
            if got.shape != trace[name].shape:
                message = f"it has shape {list(got.shape)}, expected {list(trace[name].shape)}"
                return Audit((writers[name], Verdict(Status.MISMATCH, message)), False, "")
        verdicts = self._inspector.audit(feeds, seen, self._examiner.promised)
        wrong = next(((writers[name], v) for name, v in verdicts.items() if v.status.fails), None)
        all_right = all(
            (v.status is Status.PASS or (v.flaws and not v.status.fails)) and not v.open_elements
            for v in verdicts.values()
        )
        return Audit(wrong, all_right, flips.first_flip(trace, seen))


def _exposures(trace: Trace) -> Iterator[tuple[str, ...]]:
    """The tensors around each rounding to integers, which leaves most fusions alone; then all of them."""
    nodes = trace.outline.nodes
    jumping = [node for node in nodes if flips.jumps(node, trace)]
    # A whole quotient must not cross an integer, so it is judged together with the node that rounds it.
    rounded = {node.input[0] for node in jumping}
    hidden = {node.output[0] for node in nodes if node.op_type == "Div"} & rounded
    hidden.update(trace.outline.outputs)
    written = [name for node in nodes for name in node.output if name in trace.values and name not in hidden]
    usable = tuple(name for name in written if trace[name].dtype.kind in "biuf")
    around = rounded.union(*(node.output for node in jumping))
    if jumping and (few := tuple(name for name in usable if name in around)) != usable:
        yield few
    yield usable


def largest_gap(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """Over the outputs that both have."""
    return max(
        float(distance(got, wanted).max(initial=0)) if got.shape == wanted.shape else np.inf
        for got, wanted in zip(actual, expected, strict=False)
    )
