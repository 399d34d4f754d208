"""A compute shader, and one dispatch of it with all the checks."""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gpuconform_wgsl import syntax, types
from gpuconform_wgsl.buffers import Binding, Buffer
from gpuconform_wgsl.checks import Bounds, Convergence, Log, Unwritten
from gpuconform_wgsl.coverage import Way, all_ways
from gpuconform_wgsl.errors import InvalidShader, LimitExceeded
from gpuconform_wgsl.expressions import Evaluator
from gpuconform_wgsl.functions import INEXACT
from gpuconform_wgsl.lanes import Extents, Lanes
from gpuconform_wgsl.machine import Machine, Memory, Watcher
from gpuconform_wgsl.parser import parse
from gpuconform_wgsl.races import Races
from gpuconform_wgsl.reports import Kind, Report, Site
from gpuconform_wgsl.statements import Interpreter, Progress
from gpuconform_wgsl.values import U32, Array, Mask, Value, poison

MAX_INVOCATIONS = 1 << 20
MAX_STEPS = 1_000_000
"""A step is one statement, run by up to 1,024 invocations."""
SUBGROUP_SIZES = (4, 8, 16, 32, 64, 128)
_LANES_IN_A_BATCH = 1 << 14
_WORKGROUPS_IN_A_BATCH = 1 << 11

Slot = int | tuple[int, int]
"""A binding of group 0, or a group and a binding."""


@dataclass(frozen=True)
class Outcome:
    hazards: tuple[Report, ...]
    """What may give another result on another GPU. That includes a stray value, if it reaches a buffer."""
    notes: tuple[Report, ...]
    """What did no harm: stray values that were discarded, and races between writes of one value."""
    ways: frozenset[Way]
    """The ways that some invocation went, out of `Shader.ways`."""
    inexact: frozenset[str]
    """The built-in functions called that a GPU may compute less exactly."""
    steps: int


class Shader:
    def __init__(self, source: str, name: str = "shader", entry_point: str | None = None) -> None:
        self.name, self.source = name, source.removeprefix("\ufeff")
        self.lines = self.source.split("\n")
        self.module = parse(self.source)
        entries = [
            function
            for function in self.module.declarations.values()
            if isinstance(function, syntax.Function)
            and "compute" in function.attributes
            and entry_point in (None, function.name)
        ]
        if len(entries) != 1:
            raise InvalidShader(
                f"{name} has {len(entries)} compute entry points named {entry_point or 'anything'}"
            )
        self.entry = entries[0]

    @functools.cached_property
    def ways(self) -> frozenset[Way]:
        return all_ways(self.module)

    def dispatch(
        self,
        workgroups: int | Sequence[int],
        bindings: Mapping[Slot, Array | Buffer | Binding],
        *,
        overrides: Mapping[str, float] | None = None,
        subgroup_size: int = 32,
        max_steps: int = MAX_STEPS,
    ) -> Outcome:
        """Run the shader, which changes the bound arrays in place. Its own `@subgroup_size` comes first."""
        with np.errstate(all="ignore"):
            grid = _three([workgroups] if isinstance(workgroups, int) else workgroups)
            return _Dispatch(self, grid, bindings, overrides or {}, subgroup_size, max_steps).check()


def _three(extents: Sequence[int]) -> Extents:
    x, y, z = (*extents, 1, 1)[:3]
    return x, y, z


class _Dispatch:
    def __init__(
        self,
        shader: Shader,
        grid: Extents,
        bindings: Mapping[Slot, Array | Buffer | Binding],
        overrides: Mapping[str, float],
        subgroup_size: int,
        max_steps: int,
    ) -> None:
        self._shader, self._grid, self._overrides, self._max_steps = shader, grid, overrides, max_steps
        one_lane = Machine(Lanes(grid, (1, 1, 1), 1, range(1)), (), ())
        self._constants = constants = Evaluator(shader.module, one_lane, {}, overrides)
        stated = shader.entry.attributes
        self._extents = _three([constants.integer(extent) for extent in stated["workgroup_size"]])
        self._subgroup_size = next(map(constants.integer, stated.get("subgroup_size", ())), subgroup_size)
        if self._subgroup_size not in SUBGROUP_SIZES:
            raise ValueError(f"a subgroup size is one of {SUBGROUP_SIZES}, and not {self._subgroup_size}")
        if (count := math.prod(grid + self._extents)) > MAX_INVOCATIONS:
            raise LimitExceeded(f"{count:,} invocations are more than {MAX_INVOCATIONS:,}")
        slots = {(0, slot) if isinstance(slot, int) else slot: bound for slot, bound in bindings.items()}
        self._variables: dict[str, syntax.Declaration] = {}
        self._bindings: dict[str, Binding] = {}
        for name, variable in shader.module.declarations.items():
            if isinstance(variable, syntax.Declaration) and "binding" in variable.attributes:
                group, binding = (
                    constants.integer(variable.attributes[key][0]) for key in ("group", "binding")
                )
                if (group, binding) in slots:
                    self._variables[name], self._bindings[name] = variable, _as_binding(slots[group, binding])
        self._data = {name: bound.buffer.data[bound.span] for name, bound in self._bindings.items()}
        self._writable = [
            name for name, variable in self._variables.items() if "read_write" in variable.template
        ]
        self._inexact: set[str] = set()

    def check(self) -> Outcome:
        log = Log(self._shader.name, self._shader.lines)
        unwritten = Unwritten(log, self._bindings)
        initial = self._data | {name: self._data[name].copy() for name in self._writable}
        progress = self._run(self._data, [Bounds(log), Convergence(log), unwritten, Races(log)], ())
        stray_reads = [report for report in log.reports.values() if report.kind.gives_stray_value]
        suspects = {report: unwritten.read.get(report, {}) for report in (*stray_reads, *unwritten.read)}
        reached = self._follow(suspects, initial, unwritten.stored)
        for name, stored in unwritten.stored.items():
            buffer, span = self._bindings[name].buffer, self._bindings[name].span
            buffer.written[span] |= stored
            buffer.set_strays(
                span, stored, {report: by[name] for report, by in reached.items() if name in by}
            )
        hazards: list[Report] = []
        notes: list[Report] = []
        for report in log.reports.values():
            harms = report in reached if report.kind.gives_stray_value else report.kind != Kind.HARMLESS_RACE
            (hazards if harms else notes).append(report)
        ways = frozenset(Way(*way) for way in progress.ways)
        return Outcome(tuple(hazards), tuple(notes), ways, INEXACT & self._inexact, progress.steps)

    def _run(
        self, data: Mapping[str, Array], watchers: Sequence[Watcher], poisoned: Collection[Site]
    ) -> Progress:
        """Run the workgroups in batches, which bounds the memory that their variables take."""
        memories = {
            name: Memory(name, variable.template[0], data[name], name in self._writable)
            for name, variable in self._variables.items()
        }
        workgroups, progress = range(math.prod(self._grid)), Progress(self._max_steps)
        at_once = min(max(_LANES_IN_A_BATCH // math.prod(self._extents), 1), _WORKGROUPS_IN_A_BATCH)
        for first in workgroups[::at_once]:
            lanes = Lanes(self._grid, self._extents, self._subgroup_size, workgroups[first : first + at_once])
            machine = Machine(lanes, watchers, poisoned)
            interpreter = Interpreter(self._shader.module, machine, memories, self._overrides, progress)
            inputs = [self._input(parameter, lanes) for parameter in self._shader.entry.parameters]
            try:
                interpreter.call_function(self._shader.entry, *inputs)
            except RecursionError:
                raise InvalidShader(f"line {machine.line}: WGSL allows no recursion") from None
            except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
                # Nothing checks types beforehand, so a wrong one shows only here.
                raise InvalidShader(f"line {machine.line} cannot be evaluated: {error}") from error
            self._inexact |= interpreter.builtins_called
        return progress

    def _input(self, parameter: syntax.Member, lanes: Lanes) -> Value:
        match parameter.attributes.get("builtin"), self._shader.module.declarations.get(parameter.type.name):
            case (syntax.Name(name),), _:
                return lanes.builtin(name)
            case _, syntax.Structure(_, members):
                return {member.name: self._input(member, lanes) for member in members}
        raise InvalidShader(f"the entry point's parameter `{parameter.name}` is not a built-in value")

    def _follow(
        self,
        suspects: Mapping[Report, Mapping[str, Mask]],
        initial: Mapping[str, Array],
        stored: Mapping[str, Mask],
    ) -> dict[Report, dict[str, Mask]]:
        """The bytes that depend on each stray read: those that change if it gives poison in place of zero.

        Most stray values are discarded, so one run with all of them poisoned comes first.
        """
        if not suspects:
            return {}
        data = {name: array.copy() if name in self._writable else array for name, array in initial.items()}
        for unsound in suspects.values():
            for name, where in unsound.items():
                data[name] = np.where(where, np.resize(self._poison_bytes(name), len(where)), data[name])
        before = {name: data[name].copy() for name in self._writable}
        try:
            self._run(data, (), {report.site for report, unsound in suspects.items() if not unsound})
        except LimitExceeded:
            changed = dict(stored)
        else:
            touched = {
                name: stored.get(name, False) | (data[name] != before[name]) for name in self._writable
            }
            changed = {name: where & (data[name] != self._data[name]) for name, where in touched.items()}
        if not (changed := {name: where for name, where in changed.items() if where.any()}):
            return {}
        if len(suspects) > 1:
            alone = [self._follow({report: unsound}, initial, stored) for report, unsound in suspects.items()]
            if any(alone):
                return {report: where for found in alone for report, where in found.items()}
        return dict.fromkeys(suspects, changed)

    def _poison_bytes(self, name: str) -> Array:
        declared = self._variables[name].type
        element = declared and self._constants.type(declared)
        while isinstance(element, types.Series):
            element = element.element
        return poison(element.dtype if isinstance(element, types.Scalar) else U32).view(np.uint8)


def _as_binding(bound: Array | Buffer | Binding) -> Binding:
    if isinstance(bound, np.ndarray):
        bound = Buffer.of(bound)
    return Binding(bound) if isinstance(bound, Buffer) else bound
