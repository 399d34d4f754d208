"""Two ways to see how a graph fails: on the target, and on the CPU after the target's optimiser."""

import functools
import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import onnx

from gpuconform.core import signatures
from gpuconform.core.configuration import Options
from gpuconform.core.finding import Signature
from gpuconform.core.observation import Ending
from gpuconform.core.status import Status
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Flaw, Result, Truth
from gpuconform.execution import judge
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.screen import Screen
from gpuconform.numerics.compare import compare
from gpuconform.oracle.evaluation import Evaluator
from gpuconform_cases import catalogue
from gpuconform_cases.errors import BadCase
from gpuconform_cases.graphs import edits, importing
from gpuconform_cases.graphs.case import GRAPH, GraphCase

_NAME_OF_AN_OUTPUT = re.compile(r"(?<=output): \w+\.$")
# So near to the CPU's outputs for the graph as it was drawn, no bound need be worked out.
_CLOSE = 1e-5


class Probes:
    """It remembers what it has seen, so it should not outlive its examiners."""

    def __init__(
        self, examiner_with: Callable[[Options], Examiner], evaluator: Evaluator, screen: Screen | None
    ) -> None:
        self._examiner_with, self.examiner, self.screen = examiner_with, examiner_with({}), screen
        self._optimizer = self.examiner.executor.target.optimizer
        self.rewrites = self._optimizer.rewrites if self._optimizer else ()
        self.values: Callable[[GraphCase], edits.Values | None]
        self.values = functools.cache(lambda case: evaluator.values(case.sketch))
        self.look = functools.cache(screen.look) if screen else None

    def on_target(self, case: GraphCase, disabled: tuple[str, ...]) -> Signature | None:
        options = self._optimizer.without(disabled) if self._optimizer and disabled else {}
        result = self._examiner_with(options).alone(Step.of(case))
        # A graph that no longer runs on WebGPU has not been cured.
        if disabled and result.status is Status.UNSUPPORTED:
            return Signature(GRAPH, result.status.value)
        return signature_of(result)

    def on_cpu(self, case: GraphCase, disabled: tuple[str, ...]) -> Signature | None:
        if self.look is None or (values := self.values(case)) is None:
            return None
        seen, step = self.look(case, disabled).observation, Step.of(case)
        truth = Truth([values[name] for name in case.outputs])
        if seen.outputs is not None:
            close = [
                _CLOSE * np.abs(y, dtype=np.float32) if y.dtype.kind == "f" else 0
                for y in truth.outputs or []
            ]
            if not compare(seen.outputs, truth.outputs or [], close).flaws:
                return None
            truth = self.examiner.truth(step)
        verdict = judge.decide(judge.AGAINST_THE_ORACLE, judge.Answer(seen, truth))
        return signature_of(Result(Trial.of(step), 0, case, seen, verdict))

    def rewritten(self, case: GraphCase, rewrite: str) -> GraphCase | None:
        """The graph after this one rewrite, if that changes it and leaves it right on the CPU."""
        others = tuple(name for name in self.rewrites if name != rewrite)
        if (
            not (self.screen and self.look)
            or self.on_cpu(case, others)
            or not self.screen.fired(case, others)
        ):
            return None
        model = onnx.load_model_from_string(self.look(case, others).optimized)
        try:
            # It is read back from its id, since a finding has to replay from that.
            after = catalogue.find(GraphCase(importing.rewritten(case.sketch, model).pruned()).id)
        except (KeyError, BadCase):
            return None
        return after if isinstance(after, GraphCase) and self.values(after) else None


def signature_of(result: Result) -> Signature | None:
    """How a graph fails, less its kernels and the places of its outputs, which change as it shrinks."""
    if not result.status.fails:
        return None
    seen = result.observation
    message, explanation = (_NAME_OF_AN_OUTPUT.sub("", text) for text in (seen.message, seen.explanation))
    seen = replace(seen, message=message, explanation=explanation)
    own = signatures.of(replace(result, observation=seen, clash=None, alone=None))
    flaw = Flaw.SHAPE if Flaw.SHAPE in own.flaws.values() else Flaw.VALUE
    return Signature(
        GRAPH, own.kind, detail=(f"output 0: {flaw}",) if seen.ending is Ending.RESULT else tuple(own.words)
    )
