"""Picks by their traces the cases that run under a pose, or in the simulator."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from gpuconform.core.configuration import DEFAULT, Toggle
from gpuconform.core.finding import Blame
from gpuconform.core.poses import POSES
from gpuconform.core.trace import TAP, Shader, gist
from gpuconform.execution.survey import Footprint
from gpuconform.pipeline.job import Job
from gpuconform.planning.plan import Batch
from gpuconform.targets import registry
from gpuconform_cases.case import Case
from gpuconform_wgsl import uses_subgroups

_Shaders = Mapping[Case, Sequence[Shader]]

_QUICK_ELEMENTS = 1 << 14
_NOT_IN_THE_SIMULATOR = (Blame.COMPILER, Blame.DRIVER)


def picked(job: Job, batch: Batch, profile: str | None = None) -> Batch:
    """The batch with the trials that are to run. Only a toggle that goes by traces loses any."""
    settings = job.plan.settings
    if not job.plan.toggles[batch.target][batch.toggle].goes_by_traces or settings.replay:
        return batch
    planned, witnesses = list(batch.trials), job.assessors.witnesses(batch).values()
    cases, is_quick = [trial.steps[0].case for trial in planned], (profile or settings.profile) == "quick"
    # Two builds that are compared run the same cases. Only the baseline's traces are worth caching.
    baseline = settings.baseline and registry.resolve(settings.baseline).name
    chosen = {
        case
        for target in (job.plan.targets if baseline else [batch.target])
        if (toggle := job.plan.toggles[target].get(batch.toggle))
        for case in _chosen(
            job, target, toggle, cases, is_quick, samples_poses=bool(baseline) and baseline != target
        )
    }
    return replace(batch, trials=[trial for trial in planned if trial in witnesses or trial.cases <= chosen])


def _chosen(
    job: Job, target: str, toggle: Toggle, cases: Sequence[Case], is_quick: bool, *, samples_poses: bool
) -> Iterable[Case]:
    if TAP not in job.identity.found[target].capabilities:
        return cases[:1]
    # A case that a known fault strikes anyway would only show it again, unless that is the compiler's.
    blames = {case: job.assessors.blames(target, case) for case in cases}
    cases = [case for case in cases if all(blame in _NOT_IN_THE_SIMULATOR for blame in blames[case])]
    if toggle.pose and not (is_quick or samples_poses):
        return _all_that_change(job, target, toggle, cases)
    if not toggle.pose and not is_quick:
        plain = {case: each.shaders for case, each in job.survey(target, DEFAULT).of(cases).items()}
        return [*_one_for_each(plain, _source), *(case for case in cases if blames[case])]
    # Base points stand at the sizes from which other GPUs get other kernels.
    at_gates = [case for case in cases if set(case.changes) <= {"dtype"}]
    small = [case for case in cases if case.elements <= _QUICK_ELEMENTS or case in at_gates]
    sample = list(_one_for_each(_plain_shaders(job, target, small), _kernel))
    if not toggle.pose:
        return [*sample, *[case for case in small if blames[case]][:1]]
    changed, resized = _differences(job, target, toggle, list(dict.fromkeys([*at_gates, *sample])))
    return _one_for_each({case: [*changed.get(case, ()), *resized[case]] for case in resized}, _kernel)


def _plain_shaders(job: Job, target: str, cases: Sequence[Case]) -> dict[Case, Sequence[Shader]]:
    """Most cases have just run under the default toggle, which saves tracing them."""
    ran = job.examiner(target).shaders_seen()
    traced = job.survey(target, DEFAULT).of([case for case in cases if case not in ran])
    return {case: ran[case] if case in ran else traced[case].shaders for case in cases}


def _all_that_change(job: Job, target: str, toggle: Toggle, cases: Sequence[Case]) -> list[Case]:
    plain = job.survey(target, DEFAULT).of(cases)
    # To trace a case that reads a value back is to simulate it, so one for each shader has to do.
    dear = {case: plain[case].shaders for case in cases if plain[case].reads_back}
    traced = [*(case for case in cases if case not in dear), *_one_for_each(dear, _source)]
    changed, resized = _differences(job, target, toggle, traced)
    return [*changed, *_one_for_each(resized, _source)]


def _differences(job: Job, target: str, toggle: Toggle, cases: Sequence[Case]) -> tuple[_Shaders, _Shaders]:
    """The cases whose trace a pose changes, with their new shaders; and every case's shaders with subgroups.

    Those may compute otherwise at the pose's subgroup size, even if their text is the same.
    """
    assert toggle.pose
    sibling = toggle.pose.variant_of and POSES[toggle.pose.variant_of].toggle
    names = (toggle.pose.toggle, DEFAULT, sibling)
    posed, *others = (job.survey(target, name).of(cases) for name in names if name)
    changed, resized, resizes = {}, {}, toggle.simulates and not sibling
    for case in cases:
        elsewhere = {gist(shader) for other in others for shader in other[case].shaders}
        new = [shader for shader in posed[case].shaders if gist(shader) not in elsewhere]
        if new or all(_launches_otherwise(posed[case], other[case]) for other in others):
            changed[case] = new
        resized[case] = [
            shader for shader in posed[case].shaders if resizes and uses_subgroups(shader.source)
        ]
    return changed, resized


def _launches_otherwise(one: Footprint, other: Footprint) -> bool:
    return one.shaders == other.shaders and one.digest != other.digest


def _kernel(shader: Shader) -> Hashable:
    return shader.kernel


def _source(shader: Shader) -> Hashable:
    return shader.source


def _one_for_each(shaders: _Shaders, key: Callable[[Shader], Hashable]) -> Iterator[Case]:
    seen: set[Hashable] = set()
    for case, own in shaders.items():
        if new := set(map(key, own)) - seen:
            seen |= new
            yield case
