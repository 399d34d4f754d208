"""`--baseline` on the whole catalogue: every case is traced on both builds, and only what differs runs."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from gpuconform.analysis import shader_coverage
from gpuconform.core.trace import TAP, Shader
from gpuconform.core.trial import Trial
from gpuconform.execution.survey import Footprint
from gpuconform.pipeline.job import Job
from gpuconform.pipeline.picking import picked
from gpuconform.planning.plan import Batch, Plan
from gpuconform.store.files import Row
from gpuconform.targets import registry
from gpuconform_cases.case import Case


@dataclass(frozen=True)
class Changes:
    """How one build's traces differ from its baseline's."""

    traced: int
    changed: int
    """Both count cases."""
    kernels: list[Row]
    """Each kernel that changed, with one pair of its shaders and the cases in which it did."""
    unreached: list[str]
    """The shader text that only one of the libraries has, marked + or -, and that no case reaches."""


def narrowed(job: Job, batch: Batch) -> Callable[[Iterable[Trial]], Iterator[Trial]]:
    """Picks the batch's trials that a change can affect, and adds the quick profile if that is due."""
    if not traces_decide(job):
        return iter
    cases = picked(job, batch).cases
    footprints = [job.survey(target, batch.toggle).of(cases) for target in job.plan.targets]
    changed = {case for case in cases if len({each[case].digest for each in footprints}) > 1}
    keys = {shader.key for each in footprints for case in changed for shader in each[case].shaders}
    # The hunt needs the cold results of all that share a key with a changed case.
    sharing = {case for each in footprints for case in each if any(s.key in keys for s in each[case].shaders)}

    def is_affected(trial: Trial) -> bool:
        return not changed.isdisjoint(trial.cases) or (len(trial.steps) == 1 and trial.cases <= sharing)

    def chosen(trials: Iterable[Trial]) -> Iterator[Trial]:
        done = set()
        for trial in itertools.chain(filter(is_affected, trials), _of_quick(job, batch)):
            if trial.id not in done:
                done.add(trial.id)
                yield trial

    return chosen


def traces_decide(job: Job) -> bool:
    found = job.identity.found.values()
    return job.plan.settings.only_affected and all(TAP in each.capabilities for each in found)


def has_other_machine_code(job: Job) -> bool:
    """A trace does not show what the shader compiler does, nor the buffer pool over time."""
    codes = {target.machine_code() for target in job.plan.targets.values()}
    return len(codes) > 1 or "" in codes


def _of_quick(job: Job, batch: Batch) -> Iterator[Trial]:
    if has_other_machine_code(job):
        for trial in picked(job, replace(batch, trials=_quick_plan(job.plan).trials(batch)), "quick").trials:
            is_named_by_its_steps = trial.id == Trial.of(*trial.steps).id
            yield trial if is_named_by_its_steps else replace(trial, id=f"quick {trial.id}")


@functools.lru_cache(maxsize=1)
def _quick_plan(plan: Plan) -> Plan:
    return Plan(replace(plan.settings, profile="quick"))


def changes(job: Job, batches: Iterable[Batch], target: str) -> Changes:
    """The run has left all the traces in the cache."""
    baseline = registry.resolve(job.plan.settings.baseline or "")
    traced, changed, shaders = set[Case](), set[Case](), set[Shader]()
    kernels: dict[str, Row] = {}
    for batch in (picked(job, batch) for batch in batches if batch.target == target):
        before, after = (job.survey(name, batch.toggle).of(batch.cases) for name in (baseline.name, target))
        traced |= after.keys()
        shaders.update(shader for each in (*before.values(), *after.values()) for shader in each.shaders)
        for case in (case for case in after if before[case].digest != after[case].digest):
            changed.add(case)
            for row in _changed_kernels(before[case], after[case]):
                kernels.setdefault(row["kernel"], row | {"case_ids": {}})["case_ids"][case.id] = None
    old, new = ({each.text for each in t.shader_text()} for t in (baseline, job.plan.targets[target]))
    missed = (old ^ new) - shader_coverage.kernels_with(old ^ new, shaders).keys()
    unreached = [f"{'+' if text in new else '-'} {text}" for text in sorted(missed)]
    rows = [row | {"case_ids": list(row["case_ids"])} for _, row in sorted(kernels.items())]
    return Changes(len(traced), len(changed), rows, unreached)


def _changed_kernels(before: Footprint, after: Footprint) -> Iterator[Row]:
    """A kernel that only one side runs has an empty shader on the other."""
    sides: defaultdict[str, list[list[Shader]]] = defaultdict(lambda: [[], []])
    for side, (own, other) in enumerate([(before, after), (after, before)]):
        for shader in (shader for shader in own.shaders if shader not in other.shaders):
            sides[shader.kernel][side].append(shader)
    for kernel, (old, new) in sides.items():
        first, second = (next(iter(side), Shader(kernel, "", "")) for side in (old, new))
        keys = {"key_before": first.key, "key_after": second.key}
        yield {"kernel": kernel, "shader_before": first.source, "shader_after": second.source} | keys
