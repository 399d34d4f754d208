"""Which toggles a run has, and which cases run under each."""

from collections.abc import Sequence

from gpuconform.core.configuration import DEFAULT, Options, Toggle
from gpuconform.planning.modes import shuffled
from gpuconform.planning.profiles import listed
from gpuconform.targets.target import Target
from gpuconform_cases.case import Case
from gpuconform_webgpu import feature_lists


def toggles_of(target: Target, options: Options) -> dict[str, Toggle]:
    """Each on top of the user's own options, by the name that `--toggle` takes."""
    base = target.configured(options)
    return {DEFAULT: base} | {
        toggle.name: base.plus(toggle)
        for toggle in target.toggles()
        if not _decided_by(toggle.options) & _decided_by(base.options)
    }


def _decided_by(options: Options) -> set[str]:
    features = feature_lists.wishes(options.get("enableFeatures"), options.get("disableFeatures"))
    return {*features, *options} - {"enableFeatures", "disableFeatures"}


def sample(affected: Sequence[Case], size: int | None, toggle: str) -> list[Case]:
    """No seed has a say among the fixed cases, since expectations list those that fail one by one."""
    fixed, drawn = ([case for case in affected if case.is_drawn is wanted] for wanted in (False, True))
    if size is None or not fixed:
        return list(affected)
    largest = max(fixed, key=lambda case: case.elements)
    bases = [case for case in fixed if case.is_base][: size // 2]
    ranked = dict.fromkeys([largest, *bases, *shuffled(fixed, toggle, 0)])
    # Families reach different kernels, and only their larger cases meet a lowered limit.
    by_family = {case.family: case for case in sorted(fixed, key=lambda case: case.elements)}
    in_quick = [case for case in fixed if case.id in listed(toggle)]
    return list(dict.fromkeys([*list(ranked)[:size], *by_family.values(), *in_quick, *drawn[:size]]))
