"""Picks by their traces the cases that run under a pose, or in the simulator."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from gpuconform.core.configuration import DEFAULT, SIMULATED, Toggle
from gpuconform.core.finding import Blame
from gpuconform.core.poses import POSES
from gpuconform.core.trace import TAP, Shader, gist
from gpuconform.pipeline.job import Job
from gpuconform.planning import profiles
from gpuconform.planning.plan import Batch
from gpuconform.targets import registry
from gpuconform.targets.toggles import VARIES_BY_GPU
from gpuconform_cases.case import Case
from gpuconform_wgsl import uses_subgroups

_QUICK_ELEMENTS = 1 << 14
# No gate of the provider names this maker, and a full run has its traces anyway.
_GENERAL = POSES["amd"].toggle
_NOT_IN_THE_SIMULATOR = (Blame.COMPILER, Blame.DRIVER)


def picked(job: Job, batch: Batch, profile: str | None = None) -> Batch:
    """The batch with the trials that are to run. Only a toggle that goes by traces loses any."""
    settings = job.plan.settings
    if not job.plan.toggles[batch.target][batch.toggle].goes_by_traces or settings.replay:
        return batch
    planned, witnesses = list(batch.trials), job.assessors.witnesses(batch).values()
    cases, is_quick = [trial.steps[0].case for trial in planned], (profile or settings.profile) == "quick"
    chosen = {
        case
        for target in _choosers(job, batch)
        if (toggle := job.plan.toggles[target].get(batch.toggle))
        for case in _chosen(job, target, toggle, cases, is_quick)
    }
    return replace(batch, trials=[trial for trial in planned if trial in witnesses or trial.cases <= chosen])


def _choosers(job: Job, batch: Batch) -> Iterable[str]:
    """Builds that are compared run the same cases. With one machine code, they pick the same kernels."""
    if not (baseline := job.plan.settings.baseline):
        return [batch.target]
    return job.plan.targets if job.plan.has_other_machine_code else [registry.resolve(baseline).name]


def _chosen(job: Job, target: str, toggle: Toggle, cases: Sequence[Case], is_quick: bool) -> Iterable[Case]:
    if TAP not in job.identity.found[target].capabilities:
        return cases[:1]
    # A case that a known fault strikes anyway would only show it again, unless that is the compiler's.
    blames = {case: job.assessors.blames(target, case) for case in cases}
    cases = [case for case in cases if all(blame in _NOT_IN_THE_SIMULATOR for blame in blames[case])]
    if toggle.pose and not is_quick:
        return _all_that_change(job, target, toggle, cases)
    named = toggle.pose or toggle.lowers
    in_quick = profiles.listed(named.toggle if named else SIMULATED)
    listed = [case for case in cases if case.id in in_quick]
    if toggle.lowers:
        ways = {} if is_quick else past_a_limit(job, target, toggle.lowers.toggle, cases)
        return [*listed, *_one_for_each(ways)]
    if not toggle.pose and not is_quick:
        plain = {case: _sources(each.shaders) for case, each in job.survey(target, DEFAULT).of(cases).items()}
        return [*(c for c in cases if plain[c] and (blames[c] or not c.is_drawn)), *_one_for_each(plain)]
    # Base points stand at the sizes from which other GPUs get other kernels.
    at_gates = [case for case in cases if set(case.changes) <= {"dtype"}]
    small = [case for case in cases if case.elements <= _QUICK_ELEMENTS or case in at_gates]
    sample = list(_one_for_each(_plain_kernels(job, target, small)))
    if not toggle.pose:
        return [*sample, *listed, *[case for case in small if blames[case]][:1]]
    effects = _effects(job, target, toggle, list(dict.fromkeys([*listed, *at_gates, *sample])))
    news = {case: {*_kernels([*e.new_shaders, *e.resized]), *e.new_ending} for case, e in effects.items()}
    return [*_one_for_each(news), *(c for c in listed if effects[c].has_other_work or effects[c].resized)]


def _plain_kernels(job: Job, target: str, cases: Sequence[Case]) -> dict[Case, set[str]]:
    """Most cases have just run under the default toggle, which saves tracing them."""
    ran = job.examiner(target).shaders_seen()
    traced = job.survey(target, DEFAULT).of([case for case in cases if case not in ran])
    return {case: _kernels(ran[case] if case in ran else traced[case].shaders) for case in cases}


def past_a_limit(
    job: Job, target: str, toggle: str, cases: Sequence[Case]
) -> dict[Case, Set[tuple[str, str]]]:
    """Of the fixed cases. Where kernels vary by GPU, a pose keeps this machine's out of the choice."""
    plain = job.survey(target, DEFAULT).of(case for case in cases if not case.is_drawn)
    posed = job.survey(target, _GENERAL).of(c for c in plain if VARIES_BY_GPU(c) and not plain[c].reads_back)
    return {case: footprint.past_limits[toggle] for case, footprint in (plain | posed).items()}


def _all_that_change(job: Job, target: str, toggle: Toggle, cases: Sequence[Case]) -> list[Case]:
    plain = job.survey(target, DEFAULT).of(cases)
    # To trace a case that reads a value back is to simulate it, so one for each shader has to do.
    dear = {case: _sources(plain[case].shaders) for case in cases if plain[case].reads_back}
    effects = _effects(job, target, toggle, [*(c for c in cases if c not in dear), *_one_for_each(dear)])
    resized = {case: _sources(effect.resized) for case, effect in effects.items()}
    return [*(case for case, effect in effects.items() if effect.has_other_work), *_one_for_each(resized)]


class _Effect(NamedTuple):
    """What a pose does to one case."""

    has_other_work: bool
    new_shaders: Sequence[Shader]
    new_ending: set[str]
    """How the case ends, if only the pose makes it end so. It may then have no shader at all."""
    resized: Sequence[Shader]
    """Shaders with subgroups may compute otherwise at the pose's size, even if their text is the same."""


def _effects(job: Job, target: str, toggle: Toggle, cases: Sequence[Case]) -> dict[Case, _Effect]:
    assert toggle.pose
    sibling = toggle.pose.variant_of and POSES[toggle.pose.variant_of].toggle
    surveys = [job.survey(target, name).of(cases) for name in (toggle.pose.toggle, DEFAULT, sibling) if name]
    resizes, effects = toggle.simulates and not sibling, {}
    for case in cases:
        posed, *others = (survey[case] for survey in surveys)
        elsewhere = {gist(shader) for other in others for shader in other.shaders}
        effects[case] = _Effect(
            all(posed.work != other.work for other in others),
            [shader for shader in posed.shaders if gist(shader) not in elsewhere],
            {posed.ending} - {other.ending for other in others},
            [shader for shader in posed.shaders if resizes and uses_subgroups(shader.source)],
        )
    return effects


def _kernels(shaders: Iterable[Shader]) -> set[str]:
    return {shader.kernel for shader in shaders}


def _sources(shaders: Iterable[Shader]) -> set[str]:
    return {shader.source for shader in shaders}


def _one_for_each(traits: Mapping[Case, Set[object]]) -> Iterator[Case]:
    seen: set[object] = set()
    for case, own in traits.items():
        if not own <= seen:
            seen |= own
            yield case
