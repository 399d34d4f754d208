"""Picks by their traces the cases that run under a pose, or in the simulator."""

import functools
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

from gpuconform.core.configuration import DEFAULT, Toggle
from gpuconform.core.finding import Blame
from gpuconform.core.poses import POSES
from gpuconform.core.trace import TAP, Shader
from gpuconform.core.trial import Trial
from gpuconform.execution.survey import Footprint
from gpuconform.pipeline.job import Job
from gpuconform.planning.plan import Batch
from gpuconform_cases.case import Case
from gpuconform_wgsl import uses_subgroups

_NOT_IN_THE_SIMULATOR = (Blame.COMPILER, Blame.DRIVER)
# onnxruntime puts these in every shader if the adapter has the feature, whether or not the shader uses it.
_BOILERPLATE = re.compile(r"(enable|diagnostic)\b.*;|,\s*@builtin\(\w*subgroup\w*\)[\w\s:]*u32|\s")


def picked(job: Job, batch: Batch) -> Iterable[Trial]:
    """All of a batch's trials, unless its toggle goes by traces. Two compared builds run the same."""
    if not job.plan.toggles[batch.target][batch.toggle].goes_by_traces or job.plan.settings.replay:
        return batch.trials
    planned, witnesses = list(batch.trials), job.assessors.witnesses(batch).values()
    cases = [trial.steps[0].case for trial in planned]
    targets = job.plan.targets if job.plan.settings.baseline else [batch.target]
    chosen = {case for target in targets for case in _chosen(job, target, batch.toggle, cases)}
    return [trial for trial in planned if trial in witnesses or trial.cases <= chosen]


def _chosen(job: Job, target: str, name: str, cases: Sequence[Case]) -> Iterable[Case]:
    toggle, is_quick = job.plan.toggles[target].get(name), job.plan.settings.profile == "quick"
    if toggle is None or TAP not in job.identity.found[target].capabilities:
        return cases[:1]
    # A case that a known fault strikes anyway would only show it again, unless that is the compiler's.
    blames = {case: job.assessors.blames(target, case) for case in cases}
    cases = [case for case in cases if all(blame in _NOT_IN_THE_SIMULATOR for blame in blames[case])]
    plain = {case: footprint.shaders for case, footprint in job.survey(target, DEFAULT).of(cases).items()}
    if not toggle.pose:
        hidden = [case for case in cases if blames[case]]
        return [*_one_for_each(plain, _kernel if is_quick else _source), *hidden[: 1 if is_quick else None]]
    if not is_quick:
        return _changed(job, target, toggle, cases)
    # Base points stand at the sizes from which other GPUs get other kernels.
    sample = {*_one_for_each(plain, _kernel), *(case for case in cases if set(case.changes) <= {"dtype"})}
    return _one_for_each(_changed(job, target, toggle, [c for c in cases if c in sample]), _kernel)


def _changed(job: Job, target: str, toggle: Toggle, cases: Sequence[Case]) -> dict[Case, list[Shader]]:
    """The cases that run otherwise under a pose, each with the shaders that do."""
    assert toggle.pose
    sibling = toggle.pose.variant_of and POSES[toggle.pose.variant_of].toggle
    names = (toggle.pose.toggle, DEFAULT, sibling)
    posed, *others = (job.survey(target, name).of(cases) for name in names if name)
    # One shader may compute otherwise at another subgroup size.
    resizes = toggle.simulates and not sibling
    changed = {}
    for case in cases:
        elsewhere = {_gist(shader) for other in others for shader in other[case].shaders}
        own = [
            shader
            for shader in posed[case].shaders
            if _gist(shader) not in elsewhere or (resizes and uses_subgroups(shader.source))
        ]
        if own or all(_launches_otherwise(posed[case], other[case]) for other in others):
            changed[case] = own
    return changed


@functools.lru_cache(maxsize=4096)
def _gist(shader: Shader) -> tuple[str, str]:
    return shader.key, _BOILERPLATE.sub("", shader.source)


def _launches_otherwise(one: Footprint, other: Footprint) -> bool:
    return one.shaders == other.shaders and one.digest != other.digest


def _kernel(shader: Shader) -> Hashable:
    return shader.kernel


def _source(shader: Shader) -> Hashable:
    return shader.source


def _one_for_each(
    shaders: Mapping[Case, Sequence[Shader]], key: Callable[[Shader], Hashable]
) -> Iterator[Case]:
    seen: set[Hashable] = set()
    for case, own in shaders.items():
        if new := set(map(key, own)) - seen:
            seen |= new
            yield case
