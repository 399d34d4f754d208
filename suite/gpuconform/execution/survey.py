"""What each case makes a runtime ask of WebGPU, found by dry runs and kept in the cache folder."""

import functools
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

import gpuconform_cases
from gpuconform import targets
from gpuconform.core import lowered_limits
from gpuconform.core.errors import BadInput
from gpuconform.core.hashing import short_hash
from gpuconform.core.observation import Observation
from gpuconform.core.program import Read
from gpuconform.core.trace import DeviceRequest, Dispatch, Shader, Transfer, gist
from gpuconform.core.trial import Step
from gpuconform.execution import canary, judge
from gpuconform.execution.executor import Executor
from gpuconform.numerics.compare import are_tensors
from gpuconform.planning import programs
from gpuconform.system import cache
from gpuconform_cases.case import Case


@dataclass(frozen=True)
class Footprint:
    """What is kept of a case's trace. It is evidence of what the case runs, and never a verdict."""

    digest: str
    work: str
    """A digest of only what is equal on two adapters if they are given the same to do."""
    ending: str
    shaders: tuple[Shader, ...]
    reads_back: bool = False
    """It goes by what a kernel wrote, so it had to run."""
    past_limits: Mapping[str, Set[tuple[str, str]]] = field(default_factory=dict)
    """For each toggle that lowers a limit, the kernels that would go past it, and in which ways."""


class Survey:
    def __init__(self, executor: Executor, circumstances: str, run_id: str) -> None:
        """`circumstances` names the adapter and the packages. What cannot last is kept for just this run."""
        self._real = replace(executor, tap=replace(executor.tap, keeps_device=True, traces=True))
        self._dry = replace(self._real, tap=replace(self._real.tap, is_dry=True))
        target, toggle = executor.target, executor.toggle
        build = target.fingerprint() or f"{target.name} {run_id}"
        settings = repr([toggle.name, dict(toggle.options), dict(toggle.environment)])
        self._key, self._run_id = f"{_fingerprint()} {build} {circumstances} {settings}", run_id
        self._memo = cache.memo("traces")
        self._stored = functools.cache(lambda key: self._memo.get(key) or {})

    def forget(self) -> None:
        """The cache folder still has the footprints."""
        self._stored.cache_clear()

    def of(self, cases: Iterable[Case]) -> dict[Case, Footprint]:
        by_key = defaultdict(list)
        for case in cases:
            by_key[f"{self._key} {case.op} {'' if case.in_catalogue else self._run_id}"].append(case)
        return {case: each for key, group in by_key.items() for case, each in self._recalled(key, group)}

    def _recalled(self, key: str, cases: Sequence[Case]) -> list[tuple[Case, Footprint]]:
        known: dict[str, Footprint] = self._stored(key)
        if missing := [case for case in cases if case.id not in known]:
            known |= {case.id: self._traced(case) for case in missing}
            self._memo.set(key, known)
        return [(case, known[case.id]) for case in cases]

    def _traced(self, case: Case) -> Footprint:
        if problem := self._tap_problem:
            raise BadInput(f"{self._dry.target.name} cannot be traced: {problem}")
        [seen] = self._without_outputs(case) if case.has_real_size else self._dry.run([Step.of(case)])
        if reads_back := _goes_by_a_readback(seen, len(case.outputs)):
            [seen] = self._with_readbacks(case, seen).run([Step.of(case)])
        observed, outputs = [seen], seen.outputs or []
        # A decoder's step runs other kernels under capture.
        if case.fed_back and outputs and programs.can_be_captured(case, outputs):
            observed += self._dry.run([Step.of(case, captured=True)], lambda _: outputs)
        shaders = (replace(s, source=sys.intern(s.source)) for each in observed for s in each.shaders)
        digest, work = (short_hash(repr(list(map(part, observed)))) for part in (_essence, _work))
        past_limits = {
            toggle: limit.passed_in(seen.trace) for toggle, limit in lowered_limits.LOWERED_LIMITS.items()
        }
        ending = judge.ending_of(seen)
        return Footprint(digest, work, ending, tuple(dict.fromkeys(shaders)), reads_back, past_limits)

    def _with_readbacks(self, case: Case, dry: Observation) -> Executor:
        """Simulating is dear, so all builds and poses whose dry runs agree read back what the first did."""
        if not self._real.toggle.simulates:
            return self._real
        key = f"{_fingerprint()} {case.id} {short_hash(repr(_work(dry)))}"
        if (readbacks := self._memo.get(key)) is None:
            simulator = replace(self._real, toggle=replace(self._real.toggle, drives=False))
            [seen] = simulator.run([Step.of(case)])
            self._memo.set(key, readbacks := seen.simulation.readbacks if seen.simulation else ())
        return replace(self._dry, tap=replace(self._dry.tap, readbacks=readbacks))

    def _without_outputs(self, case: Case) -> list[Observation]:
        """To fetch outputs of real size takes longer than to trace them, and the trace has their sizes."""
        program = self._dry.program([Step.of(case)])
        unread = (replace(i, buffers=()) if isinstance(i, Read) else i for i in program.instructions)
        return self._dry.execute(replace(program, instructions=tuple(unread)))

    @functools.cached_property
    def _tap_problem(self) -> str:
        return "" if self._dry.lacks else canary.tap_problem(self._dry)


def _goes_by_a_readback(seen: Observation, outputs: int) -> bool:
    """True if the host read what a kernel wrote, other than as an output. In a dry run it reads nothing."""
    readbacks = 0
    for record in itertools.dropwhile(lambda record: not isinstance(record, Dispatch), seen.trace):
        if isinstance(record, Dispatch) and readbacks:
            return True
        readbacks += isinstance(record, Transfer) and record.kind == "readback"
    # What it read may have told it that there is no more to do.
    return readbacks > (0 if seen.failure else outputs)


def _essence(seen: Observation) -> object:
    """A message is left out, since it names lines of the source that move from build to build."""
    outputs = seen.outputs if seen.outputs and are_tensors(seen.outputs) else []
    values = [(y.dtype, y.shape, short_hash(y.tobytes())) for y in outputs]
    return seen.ending, seen.cpu_nodes, values, seen.trace


def _work(seen: Observation) -> object:
    """Its shaders count too, since one that does not compile is never dispatched."""
    commands = [
        (each.overrides, each.grid, each.bindings, each.uniforms)
        if isinstance(each, Dispatch)
        else replace(each, places=tuple((0, offset) for _, offset in each.places))
        for each in seen.trace
        if not isinstance(each, DeviceRequest)
    ]
    return judge.ending_of(seen), seen.cpu_nodes, list(map(gist, seen.shaders)), commands


@functools.cache
def _fingerprint() -> str:
    return cache.fingerprint_of(gpuconform_cases, targets, programs, lowered_limits, sys.modules[__name__])
