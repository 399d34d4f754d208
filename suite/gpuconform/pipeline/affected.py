"""`--baseline` on the whole catalogue: every case is traced on both builds, and only what differs runs."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from gpuconform.analysis import shader_coverage
from gpuconform.core.configuration import DEFAULT
from gpuconform.core.hashing import short_hash
from gpuconform.core.tally import TraceChanges
from gpuconform.core.trace import TAP, Shader
from gpuconform.core.trial import Trial
from gpuconform.execution.survey import Footprint
from gpuconform.pipeline.job import Job
from gpuconform.pipeline.picking import picked
from gpuconform.planning.plan import Batch, Plan
from gpuconform.store.files import Row
from gpuconform.targets import registry
from gpuconform_cases.case import Case


def narrowed(job: Job, batch: Batch) -> Callable[[Iterable[Trial]], Iterator[Trial]]:
    """Picks the batch's trials that a change can affect, and adds the quick profile if that is due."""
    if not traces_decide(job) or job.has_given_up:
        return iter
    job.turn_to(batch)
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


def _of_quick(job: Job, batch: Batch) -> Iterator[Trial]:
    """A trace does not show what the shader compiler does, nor the buffer pool over time."""
    if job.plan.has_other_machine_code:
        for trial in picked(job, replace(batch, trials=_quick_plan(job.plan).trials(batch)), "quick").trials:
            is_named_by_its_steps = trial.id == Trial.of(*trial.steps).id
            yield trial if is_named_by_its_steps else replace(trial, id=f"quick {trial.id}")


@functools.lru_cache(maxsize=1)
def _quick_plan(plan: Plan) -> Plan:
    return Plan(replace(plan.settings, profile="quick"))


def changes(job: Job, batch: Batch) -> TraceChanges:
    """How the traces of a batch's cases differ from the baseline's."""
    if not traces_decide(job) or job.has_given_up:
        return TraceChanges()
    baseline, cases = registry.resolve(job.plan.settings.baseline or "").name, picked(job, batch).cases
    before, after = (job.survey(name, batch.toggle).of(cases) for name in (baseline, batch.target))
    keyed = _keyed_shaders(after) if batch.toggle == DEFAULT and not batch.real_size else {}
    if baseline == batch.target:
        return TraceChanges(keyed=keyed)
    changed = [case for case in cases if before[case].digest != after[case].digest]
    shaders = (shader for each in (*before.values(), *after.values()) for shader in each.shaders)
    reached = shader_coverage.kernels_with(changed_texts(job.plan, batch.target), shaders)
    found = TraceChanges({case.id for case in cases}, {case.id for case in changed}, {}, set(reached), keyed)
    for case in changed:
        for row in _changed_kernels(before[case], after[case]):
            found.add_kernel(row | {"case_ids": [case.id]})
    return found


def _keyed_shaders(footprints: Mapping[Case, Footprint]) -> dict[tuple[str, str, str, str], str]:
    largest_first = sorted(footprints, key=lambda case: -case.elements)
    return {
        (case.op, shader.kernel, short_hash(shader.key), short_hash(shader.source)): case.id
        for case in largest_first
        for shader in footprints[case].shaders
        if shader.key
    }


@functools.cache
def changed_texts(plan: Plan, target: str) -> dict[str, str]:
    """The shader text that only one of the two libraries has, each with + or -."""
    builds = registry.resolve(plan.settings.baseline or ""), plan.targets[target]
    old, new = ({each.text for each in build.shader_text()} for build in builds)
    return {text: "+" if text in new else "-" for text in sorted(old ^ new)}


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
