"""A family: one builder and its parameters. Its cases are base points, their neighbours, and corners."""

import contextlib
import functools
import inspect
import random
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import onnx

from gpuconform_cases.case import Case, Feeds, ModelSource, stable_seed
from gpuconform_cases.errors import BadCase
from gpuconform_cases.graph import Graph, Inapplicable, Input, Value
from gpuconform_cases.labels import value_like

Builder = Callable[..., Value | Sequence[Value]]
Options = Sequence[Any] | Mapping[str, Any]
"""A parameter's values, the base first. A mapping gives each its own label."""
Point = dict[str, str]
"""A label for each parameter."""

_Builder = TypeVar("_Builder", bound=Builder)
_SWEPT_FOR_ALL: dict[str, Options] = {"values": ["normal", "large"], "const": [False, True]}
# Combinations of parameters can multiply out far beyond any declared case.
_LARGEST_DRAWN = 1 << 18
_LARGEST_UNLISTED = 1 << 28
_LARGEST_REMEMBERED = 1 << 15

FAMILIES: dict[str, "Family"] = {}


def family(
    ops: str | Sequence[str],
    /,
    *,
    bases: Sequence[Mapping[str, Any]] = (),
    corners: Sequence[Mapping[str, Any]] = (),
    **parameters: Options | Callable[[str], Options],
) -> Callable[[_Builder], _Builder]:
    """Declare a family, named after the builder, for each of `ops`. Options may be a function of the op.

    Each of `bases` is a further base point, given as its changes from the first. Each of `corners` is given
    alike, but is a single case, without neighbours. `values` (the value profile), `const` (every input but
    the first is an initializer) and `opset` need not be parameters of the builder.
    """

    def declare(builder: _Builder) -> _Builder:
        for op in [ops] if isinstance(ops, str) else ops:
            options = {
                name: _labelled(given(op) if callable(given) else given)
                for name, given in (parameters | _SWEPT_FOR_ALL | parameters).items()
            }
            declared = Family(op, f"{op}/{builder.__name__}", builder, options, bases, corners)
            if FAMILIES.setdefault(declared.id, declared) is not declared:
                raise ValueError(f"family {declared.id} is declared twice")
        return builder

    return declare


def label(value: Any) -> str:
    """How an id spells a value: `2x3` for a shape, `2x1~3` for a pair of shapes."""
    if isinstance(value, tuple | list):
        nested = any(isinstance(part, tuple | list) for part in value)
        return ("~" if nested else "x").join(map(label, value)) or "scalar"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


def _labelled(options: Options) -> dict[str, Any]:
    labelled = dict(options) if isinstance(options, Mapping) else {label(value): value for value in options}
    if not isinstance(options, Mapping) and None in options and "none" in options:
        raise ValueError('None and "none" share the label none; give the options as a mapping of labels')
    if bad := [text for text in labelled if not text or set(text) & set(",=:/[]*? ")]:
        raise ValueError(f"{bad[0]!r} cannot stand in a case id; give the options as a mapping of labels")
    return labelled


@dataclass(frozen=True, eq=False)
class Family:
    op: str
    id: str
    builder: Builder
    options: dict[str, dict[str, Any]]
    base_changes: Sequence[Mapping[str, Any]]
    corner_changes: Sequence[Mapping[str, Any]]
    is_shipped: bool = True
    unlisted: frozenset[tuple[str, str]] = frozenset()
    """The parameters and labels among `options` that only an id has brought in."""

    @functools.cached_property
    def origin(self) -> Point:
        return {name: next(iter(labels)) for name, labels in self.options.items()}

    @functools.cached_property
    def bases(self) -> list[Point]:
        return [self.origin, *self._points(self.base_changes)]

    @functools.cached_property
    def corners(self) -> list[Point]:
        return self._points(self.corner_changes)

    def _points(self, changes: Sequence[Mapping[str, Any]]) -> list[Point]:
        """A point is left out for an op that lacks one of its values."""
        points = (self.origin | {name: label(value) for name, value in each.items()} for each in changes)
        return [point for point in points if all(text in self.options[name] for name, text in point.items())]

    @functools.cached_property
    def builder_parameters(self) -> frozenset[str]:
        return frozenset(inspect.signature(self.builder).parameters)

    @functools.cached_property
    def cases(self) -> list["FamilyCase"]:
        neighbours = [
            base | {name: text}
            for base in self.bases
            for name, labels in self.options.items()
            for text in labels
        ]
        return list(dict.fromkeys(self.valid([*self.bases, *neighbours, *self.corners])))

    def valid(self, points: Sequence[Point]) -> Iterator["FamilyCase"]:
        for point in points:
            with contextlib.suppress(Inapplicable):
                yield FamilyCase(self, point)

    def drawn(self, seed: int, count: int) -> list["FamilyCase"]:
        """Up to `count` combinations that change several parameters at once."""
        rng = random.Random(stable_seed(self.id, seed))
        points = [
            {
                name: rng.choice(list(labels)) if rng.random() < 0.5 else self.origin[name]
                for name, labels in self.options.items()
            }
            for _ in range(8 * count)
        ]
        known = set(self.cases)
        fresh = (case for case in self.valid(points) if case not in known and case.elements <= _LARGEST_DRAWN)
        return list(dict.fromkeys(fresh))[:count]

    def parse(self, changes: str) -> "FamilyCase":
        family, point = self, dict(self.origin)
        for change in filter(None, changes.split(",")):
            name, _, text = (part.strip() for part in change.partition("="))
            if name not in self.options:
                raise BadCase(f"{self.id} has no parameter {name!r}; choose from {', '.join(self.options)}")
            family, point[name] = (family, text) if text in self.options[name] else family._with(name, text)
        try:
            case = FamilyCase(family, point)
        except Inapplicable:
            raise BadCase(f"{self.id} has no valid model for {changes}") from None
        except Exception as error:
            # A builder is written for the values that its family lists.
            raise BadCase(f"{self.id} has no valid model for {changes}: {error!r}") from None
        if family.unlisted and case.elements > _LARGEST_UNLISTED:
            raise BadCase(
                f"{case.id} would have {case.elements:,} input elements, of {_LARGEST_UNLISTED:,} at most"
            )
        return case

    def _with(self, name: str, text: str) -> tuple["Family", str]:
        """A copy that has the value which `text` spells, and that value's label."""
        listed = self.options[name]
        try:
            value = value_like(text, (value for spelt, value in listed.items() if spelt == label(value)))
        except ValueError:
            raise BadCase(f"{self.id} has no {name}={text}; give one like {', '.join(listed)}") from None
        # A label has six digits, and a float may have more.
        text = label(value) if value_like(label(value), [value]) == value else text
        if text in listed:
            return self, text
        options = self.options | {name: listed | {text: value}}
        return replace(self, options=options, unlisted=self.unlisted | {(name, text)}), text


class FamilyCase(Case):
    def __init__(self, family: Family, point: Point) -> None:
        self._family, self._point = family, point
        self.op, self.family, self.in_catalogue = family.op, family.id, family.is_shipped
        self.changes = {name: text for name, text in point.items() if text != family.origin[name]}
        spelt = ",".join(f"{name}={text}" for name, text in self.changes.items())
        self.id = f"{family.id}:{spelt}" if spelt else family.id
        self.is_base, self.is_corner = point in family.bases, point in family.corners
        self.has_unlisted_values = not family.unlisted.isdisjoint(point.items())

        chosen = {name: family.options[name][text] for name, text in point.items()}
        self._profile: str = chosen["values"]
        self.graph = Graph(family.op)
        self.graph.opset = chosen.get("opset", self.graph.opset)
        outputs = family.builder(
            self.graph, **{name: value for name, value in chosen.items() if name in family.builder_parameters}
        )
        self.outputs = (outputs,) if isinstance(outputs, str) else tuple(outputs)
        self._frozen = self.graph.inputs[1:] if chosen["const"] else []
        self.must_reject = self.graph.rejected
        self.draws, self.fed_back = self.graph.draws, self.graph.fed_back
        # Where these two would change nothing, the case would repeat its base.
        self.graph.assume("const" not in self.changes or len(self.graph.inputs) > 1)
        self.graph.assume("values" not in self.changes or any(map(_follows_profile, self.graph.inputs)))

    def model(self) -> onnx.ModelProto:
        if self.elements > _LARGEST_REMEMBERED:
            return self.build_model()
        return onnx.load_model_from_string(_remembered_model(self))

    def source(self) -> ModelSource:
        return super().source() if self.elements > _LARGEST_REMEMBERED else _remembered_model(self)

    @functools.cached_property
    def is_drawn(self) -> bool:
        distances = (sum(self._point[name] != base[name] for name in base) for base in self._family.bases)
        return (min(distances) > 1 and not self.is_corner) or self.has_unlisted_values

    def feeds(self, draw: int) -> Feeds:
        return (
            self.build_feeds(draw) if self.elements > _LARGEST_REMEMBERED else _remembered_feeds(self, draw)
        )

    def build_model(self) -> onnx.ModelProto:
        return self.graph.model(self.outputs, self._draw(self._frozen, 0))

    def build_feeds(self, draw: int) -> Feeds:
        fresh = self._draw([value for value in self.graph.inputs if value not in self._frozen], draw)
        return fresh | self.graph.advance(self.feeds(draw - 1)) if draw and self.graph.advance else fresh

    def _draw(self, inputs: Sequence[Input], draw: int) -> Feeds:
        return {x.name: x.draw(self._profile, stable_seed(self.id, x.name, draw)) for x in inputs}

    @functools.cached_property
    def elements(self) -> int:
        return self.graph.elements

    @functools.cached_property
    def dtypes(self) -> frozenset[str]:
        return frozenset(value.dtype.name for value in self.graph.inputs)

    @functools.cached_property
    def under_test(self) -> frozenset[str]:
        types = frozenset(step.op.rpartition(".")[2] for step in self.graph.steps)
        return types - {"Constant", *self.graph.bystanders}

    @functools.cached_property
    def shape_class(self) -> str | None:
        if self._frozen or self.must_reject:
            return None
        graph = self.graph
        ranks = [(value.dtype.name, len(value.shape)) for value in graph.inputs]
        constants = [
            (values.dtype.name, values.shape, values.tobytes()) for values in graph.constants.values()
        ]
        # The repr of a subgraph or of a large array leaves most of it out.
        nodes = [step.proto().SerializeToString() for step in graph.steps]
        return f"{stable_seed(graph.opset, ranks, constants, nodes, self.outputs):x}"

    def reset(self, parameters: Collection[str]) -> Case | None:
        undone = {name: self._family.origin[name] for name in parameters}
        return next(self._family.valid([self._point | undone]), None)

    def simpler(self) -> Iterator[Case]:
        """First each change undone, then each parameter moved to a value that makes the inputs smaller."""
        family = self._family
        yield from filter(None, (self.reset([name]) for name in self.changes))
        moved = [self._point | {name: text} for name in self.changes for text in family.options[name]]
        smaller = (case for case in family.valid(moved) if case.elements < self.elements)
        yield from sorted(smaller, key=lambda case: case.elements)


# Every mode comes back to the same few hundred cases.
_remembered_feeds = functools.lru_cache(maxsize=1024)(FamilyCase.build_feeds)


@functools.lru_cache(maxsize=512)
def _remembered_model(case: FamilyCase) -> bytes:
    return bytes(case.build_model().SerializeToString())


def _follows_profile(value: Input) -> bool:
    return value.domain is None and value.dtype.kind != "b"
