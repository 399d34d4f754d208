"""Trials: ordered steps from a cold cache. They are the unit of scheduling, replay and shrinking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnx

from gpuconform.errors import BadInput
from gpuconform.oracle.client import source_of
from gpuconform.status import Mode
from gpuconform.targets.base import ModelSource, Work
from gpuconform_cases.case import Array, Case, Feeds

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
        marks = [f" #{self.draw}"] * bool(self.draw) + [" #dynamic"] * self.dynamic
        return _JOINED.join(case.id for case in self.cases) + "".join(marks)

    def only(self, case: Case) -> "Step":
        return Step((case,), self.draw, self.dynamic)

    @property
    def slot(self) -> str:
        return f"dynamic {self.cases[0].shape_class}" if self.dynamic else str(Step(self.cases))

    def work(self) -> Work:
        under_test = frozenset(op for case in self.cases for op in case.under_test)
        return Work(self.slot, self.source(), self.feeds(), under_test)

    def source(self) -> ModelSource:
        if len(self.cases) == 1 and not self.dynamic:
            return source_of(self.cases[0])
        model = _side_by_side(self.cases) if len(self.cases) > 1 else self.cases[0].model()
        if self.dynamic:
            for value in model.graph.input:
                for axis, dim in enumerate(value.type.tensor_type.shape.dim):
                    dim.dim_param = f"{value.name}_{axis}"
        source: bytes = model.SerializeToString()
        return source

    def feeds(self) -> Feeds:
        if len(self.cases) == 1:
            return self.cases[0].feeds(self.draw)
        return {
            _prefix(place) + name: values
            for place, case in enumerate(self.cases)
            for name, values in case.feeds(self.draw).items()
        }

    def share_of(self, case: Case, outputs: list[Array]) -> list[Array]:
        """The outputs that belong to one of its cases."""
        if len(self.cases) == 1:
            return outputs
        counts = [len(member.model().graph.output) for member in self.cases]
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


def can_share_a_graph(a: Case, b: Case) -> bool:
    if a == b or any(case.path or case.must_reject for case in (a, b)):
        return False
    first, second = a.model(), b.model()
    return list(first.opset_import) == list(second.opset_import) and not (first.functions or second.functions)


def _prefix(place: int) -> str:
    return f"case{place}_"


def _side_by_side(cases: Sequence[Case]) -> onnx.ModelProto:
    whole = onnx.ModelProto()
    whole.CopyFrom(cases[0].model())
    whole.ClearField("graph")
    for place, case in enumerate(cases):
        graph = onnx.GraphProto()
        graph.CopyFrom(case.model().graph)
        _rename(graph, _prefix(place))
        whole.graph.MergeFrom(graph)
    return whole


def _rename(graph: onnx.GraphProto, prefix: str) -> None:
    """`onnx.compose.add_prefix` misses the names that a subgraph takes from outside."""
    for named in (*graph.input, *graph.output, *graph.value_info, *graph.initializer, *graph.node):
        named.name = named.name and prefix + named.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, prefix)
