"""The user's model as a case, and the oracle that holds it to what its user would see."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from gpuconform.core.configuration import Precision
from gpuconform.core.verdict import Truth
from gpuconform.models.pieces import Piece
from gpuconform.numerics.blocks import blocks
from gpuconform.numerics.gaps import visible_bounds
from gpuconform.oracle.client import Oracle
from gpuconform.oracle.flat_run import FlatRun, nodes_in
from gpuconform.oracle.outline import weight_bytes
from gpuconform_cases.case import Array, Case, Feeds
from gpuconform_cases.folders import FileCase, as_id

# Workers read a larger model from its file, and a finding's evidence is then cut out of it.
SMALL_MODEL_BYTES = 1 << 20
# Bounds for a whole model take three copies of its weights.
_LIGHT_MODEL_BYTES = 32 << 20
_SMALL_MODEL_NODES = 64


@dataclass(frozen=True)
class InputSet:
    feeds: Feeds
    answer: Truth
    """The oracle's outputs, without bounds."""
    stored: list[Array] | None = None
    """Outputs that came with the inputs."""
    flat: FlatRun | None = None
    """If one has been made already."""
    is_text: bool = False
    """Its tokens are a prompt, and the model has a tokenizer."""


class ModelCase(FileCase):
    def __init__(
        self, file: Path, outline: onnx.ModelProto, name: str, sets: Sequence[InputSet], level: float
    ) -> None:
        is_small = file.stat().st_size <= SMALL_MODEL_BYTES
        super().__init__(file, name, None if is_small else outline)
        self.sets, self.level = sets, level
        self.draws = self.cold_draws = len(sets)
        self.truths: dict[tuple[str, int, Precision], Truth] = {}
        """The oracle's, which are kept here so that they go when the model does."""
        self._outline, graph = outline, outline.graph
        if not is_small:
            self.path = self.file
        self.caches = {y for node in graph.node if node.domain == "com.microsoft" for y in node.output[1:]}
        """Outputs of which an op may leave a part unspecified, which only bounds tell."""
        is_light = weight_bytes(outline) <= _LIGHT_MODEL_BYTES or not self.caches.isdisjoint(self.outputs)
        self.is_shallow = is_light and sum(1 for _ in nodes_in(graph)) <= _SMALL_MODEL_NODES
        """A bound for the whole model is then cheap, and tight enough to tell something."""

    def model(self) -> onnx.ModelProto:
        """Without its weights, if workers read it from its file."""
        return copy.deepcopy(self._outline) if self.path else super().model()

    def with_inputs(self, name: str, *sets: InputSet) -> "ModelCase":
        other = copy.copy(self)
        other.id, other.sets = as_id(name), sets
        other.draws = other.cold_draws = len(sets)
        return other

    def feeds(self, draw: int) -> Feeds:
        return self.sets[draw].feeds

    def due(self, draw: int) -> list[Array]:
        """The outputs that the target was held to. For a small model, numpy may have overruled the CPU."""
        truths = (truth for key, truth in self.truths.items() if key[:2] == (self.id, draw))
        return next(truths, self.sets[draw].answer).outputs or []

    def expected(self, draw: int) -> list[Array] | None:
        return self.sets[draw].stored


class ModelOracle(Oracle):
    """A deep model's bounds would pass almost anything, so a model fails wherever its user could see it."""

    def truth(self, case: Case, draw: int, promised: Precision) -> Truth:
        if not isinstance(case, ModelCase):
            return super().truth(case.with_weights_fed() if isinstance(case, Piece) else case, draw, promised)
        if (key := (case.id, draw, promised)) not in case.truths:
            bounded = super().truth(case, draw, promised) if case.is_shallow else Truth()
            case.truths[key] = _tightened(bounded if bounded.outputs else case.sets[draw].answer, case, draw)
        return case.truths[key]


def _tightened(truth: Truth, case: ModelCase, draw: int) -> Truth:
    bounds = []
    for place, (name, due) in enumerate(zip(case.outputs, truth.outputs or [], strict=False)):
        bound = visible_bounds(due, case.level)
        if truth.bounds is not None:
            own = truth.bounds[place]
            unspecified = np.isinf(own) & (name in case.caches)
            bound = np.where(
                unspecified | np.isinf(bound), np.float32(np.inf), np.minimum(bound, own, dtype=np.float32)
            )
        bounds.append(bound)
    answered = case.sets[draw].answer.outputs
    # A shape that a rounding may change is not left open, since the rounding will be traced.
    return replace(truth, outputs=shared(truth.outputs, answered), bounds=bounds, open_shapes=frozenset())


def shared(outputs: list[Array] | None, held: list[Array] | None) -> list[Array] | None:
    """`held` if it has the same bytes, so that one copy can be freed."""
    if outputs is None or held is None or len(outputs) != len(held):
        return outputs
    return held if all(map(_is_same, outputs, held)) else outputs


def _is_same(a: Array, b: Array) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape) and all(
        x.tobytes() == y.tobytes() for _, (x, y) in blocks(a, b)
    )
