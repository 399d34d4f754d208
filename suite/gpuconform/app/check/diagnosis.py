"""Goes through a model's nodes: the hunt among them, the first that goes wrong, and what else explains it."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpuconform.analysis import hunt
from gpuconform.app.check.audit import Auditor, largest_gap
from gpuconform.app.check.pieces import Piece, Trace
from gpuconform.core.status import Mode, Status
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result
from gpuconform.execution.examiner import Examiner
from gpuconform.oracle.inspector import CannotInspect, Inspector
from gpuconform.planning import modes
from gpuconform.planning.programs import feeds_of
from gpuconform.store import evidence
from gpuconform_cases.case import Array

# Of an output's largest element. A deep model's bound can be far wider than this, and so hide a fault.
VISIBLE = 1e-4


class Diagnosis:
    def __init__(
        self,
        own: list[Result],
        examiner: Examiner,
        unoptimized: Examiner | None,
        inspector: Inspector,
        scratch: Path,
    ) -> None:
        self.own = own
        """The whole model's results."""
        self.parts: list[Result] = []
        """Those of its nodes."""
        self.lines: list[str] = []
        self._examiner, self._unoptimized, self._inspector = examiner, unoptimized, inspector
        self._auditor = Auditor(inspector, examiner, scratch)
        self._cold = [result for result in own if result.trial.mode is Mode.COLD]
        self._trace = functools.lru_cache(maxsize=1)(self._traced)
        self._explained = False

    def investigate(self) -> None:
        try:
            self._examine()
        except CannotInspect as reason:
            self.lines.append(f"its nodes could not all be examined: {reason}")

    @property
    def unexplained(self) -> list[Result]:
        """The model's own failures, unless something smaller shows the same."""
        return [] if self._explained else [result for result in self.own if result.status.fails]

    def _examine(self) -> None:
        doubtful = [result for result in self._cold if self._is_doubtful(result)]
        doubtful.sort(key=lambda result: (not result.status.fails, -self._gap(result)))
        self.lines.append(self._overview(len(doubtful)))
        first = (doubtful or self._cold)[0]
        # A collision between two shapes of one node shows only as a warm failure.
        failed_warm = any(result.status is Status.STATE_DEPENDENT for result in self.own)
        self._hunt([first, *self._cold] if failed_warm else [first])
        if not doubtful or self._find_wrong_node(first):
            return
        for result in doubtful:
            if not self._explained:
                self._explain(result)

    def _expected(self, result: Result) -> list[Array] | None:
        return self._examiner.truth(result.step).outputs

    def _gap(self, result: Result) -> float:
        outputs, expected = result.observation.outputs, self._expected(result)
        return largest_gap(outputs, expected) if outputs and expected else 0.0

    def _is_doubtful(self, result: Result) -> bool:
        pairs = zip(result.observation.outputs or [], self._expected(result) or [], strict=False)
        return result.status.fails or any(largest_gap([got], [due]) > _visible(due) for got, due in pairs)

    def _overview(self, doubtful: int) -> str:
        gap = max(map(self._gap, self._cold))
        size = f"; the largest difference from the oracle is {gap:.3g}" if gap else ""
        return f"{doubtful} of {len(self._cold)} input set(s) fail or differ visibly when cold{size}"

    def _traced(self, step: Step) -> Trace:
        name = f"{step.case.id}@{step.draw}" if step.draw else step.case.id
        return Trace(name, self._inspector.outline, self._inspector.values(feeds_of(step)))

    def _nodes(self, cold: Result) -> list[Piece]:
        """Those that the target does not leave to the CPU, without exact repeats."""
        trace, on_cpu = self._trace(cold.step), set(cold.observation.cpu_nodes)
        distinct: dict[object, Piece] = {}
        for place, node in enumerate(trace.outline.nodes):
            if f"{node.op_type} {node.name}" not in on_cpu:
                piece = Piece(trace, place, place + 1)
                distinct.setdefault(piece.work, piece)
        return list(distinct.values())

    def _run(self, trial: Trial) -> list[Result]:
        results = self._examiner.results(trial)
        if all(known.trial.id != trial.id for known in self.parts):
            self.parts += results
        return results

    def _hunt(self, colds: list[Result]) -> None:
        by_shapes = {repr([x.shape for x in feeds_of(cold.step).values()]): cold for cold in reversed(colds)}
        kinds: dict[str, Piece] = {}
        for piece in (piece for cold in by_shapes.values() for piece in self._nodes(cold)):
            kinds.setdefault(piece.kind, piece)
        results = [result for piece in kinds.values() for result in self._run(Trial.of(Step.of(piece)))]
        keys_used = {shader.key for result in self.own for shader in result.observation.shaders}
        suspects = hunt.suspects(hunt.sightings_in(results))
        tried, unconfirmed = hunt.confirm(suspects, self._run)
        self.lines += unconfirmed
        hits = (result.clash for results in tried.values() for result in results if result.status.fails)
        self._explained |= any(used.key in keys_used for used, _ in filter(None, hits))
        collisions = len(suspects) - len(unconfirmed)
        judged = sum(result.status.is_judged for result in results)
        self.lines.append(f"{collisions} collision(s) among the {judged} distinct node(s) that run on WebGPU")

    def _find_wrong_node(self, cold: Result) -> bool:
        """Each node given the oracle's inputs, through one cache as in the model."""
        nodes = self._nodes(cold)
        results = self._run(modes.sampled(f"{cold.step} nodes", nodes)) if nodes else []
        # The target may order its nodes otherwise, and the hunt has tried both orders.
        failed = {r.case: r for r in [*self.parts, *results] if r.status.fails}
        if piece := next((piece for piece in nodes if piece in failed), None):
            alone = self._examiner.alone(Step.of(piece)).verdict
            how = (
                f"wrong on its own too ({alone.status})" if alone.status.fails else "right on its own (cold)"
            )
            label = piece.trace.outline.label(piece.start)
            self.lines.append(
                f"the first node to go wrong given the oracle's inputs is {label}, which is {how}"
            )
            self._explained |= any(
                self._examiner.alone(Step.of(case)).verdict.status.fails for case in failed
            )
            return self._explained
        judged = sum(result.status is Status.PASS for result in results)
        others = f" ({len(results) - judged} more cannot be judged alone)" if judged < len(results) else ""
        self.lines.append(f"{judged} node(s) are right given the oracle's inputs, and none is wrong{others}")
        return False

    def _explain(self, cold: Result) -> None:
        trace = self._trace(cold.step)
        audit = self._auditor.audit(cold, trace) if cold.status is not Status.FLAKY else None
        lead = f"input set {cold.step.draw}" + (f" is off by {gap:.3g}" if (gap := self._gap(cold)) else "")
        if audit and audit.is_rounding:
            why = "a rounding flip" if audit.flip else "rounding that grew"
            self.lines.append(
                f"{lead}: {why}, not a fault; every step is within its bound given the target's own inputs"
            )
            self.lines += [f"  {audit.flip}"] if audit.flip else []
            self._overrule(cold, Status.PASS, "; ".join(filter(None, [why, audit.flip])))
        elif audit and audit.wrong:
            place, verdict = audit.wrong
            message = f"{trace.outline.label(place)} is wrong inside the model: {verdict.message}"
            self.lines += [f"{lead}: {message}", *self._without_optimizer(cold)]
            self._overrule(cold, Status.MISMATCH, message)
            lengths = (1 << n for n in range((2 * place + 1).bit_length()))
            self._cut_out(Piece(trace, max(0, place + 1 - length), place + 1) for length in lengths)
        else:
            self.lines.append(f"{lead}: {cold.status}, and no tensor inside the model shows why")
            self.lines += self._without_optimizer(cold)
            if cold.status.fails:
                whole = Piece(trace, 0, len(trace.outline.nodes))
                self._cut_out(iter([*whole.simpler(), whole]))

    def _without_optimizer(self, cold: Result) -> Iterator[str]:
        if self._unoptimized is not None:
            [again] = self._unoptimized.results(cold.trial)
            if again.status is Status.PASS and not self._is_doubtful(again):
                yield "  it is right without the optimiser, so the cause is a rewrite or a fused node"
            else:
                yield f"  without the optimiser: {again.status}, off by {self._gap(again):.3g}"

    def _overrule(self, cold: Result, status: Status, message: str) -> None:
        """Also in the other modes, where a result that equals the cold one carries its verdict."""
        verdict = dataclasses.replace(cold.verdict, status=status, message=message)
        self.own = [
            dataclasses.replace(r, verdict=verdict) if r.verdict is cold.verdict else r for r in self.own
        ]

    def _cut_out(self, candidates: Iterator[Piece]) -> None:
        """Keep the first that fails too. Its finding shrinks it further."""
        for piece in candidates:
            trial = Trial.of(Step.of(piece))
            if piece.nbytes <= evidence.MAX_BYTES and self._examiner.results(trial)[0].status.fails:
                self._run(trial)
                self._explained = True
                return


def _visible(due: Array) -> float:
    return VISIBLE * float(np.abs(due[np.isfinite(due)]).max(initial=0)) if due.dtype.kind == "f" else 0.0
