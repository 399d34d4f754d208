"""Searches for a configuration in which a failing model passes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from packaging.version import Version

from gpuconform.analysis.localising.records import Lab
from gpuconform.app.check.examination import Examination, examine
from gpuconform.app.check.request import Request
from gpuconform.app.check.subject import Subject
from gpuconform.core.configuration import Options
from gpuconform.core.errors import BadInput
from gpuconform.core.finding import Blame
from gpuconform.core.status import Status
from gpuconform.numerics import gaps
from gpuconform.targets import toggles
from gpuconform.targets.ort.options import FORCE_CPU, LAYOUT, OPTIMIZATION
from gpuconform.targets.ort.precision import F32_ACCUMULATION
from gpuconform.targets.target import Target

LabOf = Callable[[str, Options], Lab]
"""For a target and options on top of the user's. It raises BadInput if the target does not take them."""


@dataclass(frozen=True)
class Workaround:
    options: Options
    """Empty if it takes another release instead."""
    target: str


def search(
    lab: Lab, lab_of: LabOf, subject: Subject, request: Request, failed: Examination, version: str
) -> Workaround | None:
    """The first that passes, of those that cost the least speed."""
    bad = failed.diagnosis.bad
    for candidate in _candidates(lab.examiner.executor.target, version, subject, failed):
        try:
            other = lab_of(candidate.target, candidate.options)
            if _may_help(other, failed):
                again = examine(other, subject, request, {node.node.op for node in bad})
                if again.status is Status.PASS:
                    return candidate
        except BadInput:
            continue
    return None


def _candidates(target: Target, version: str, subject: Subject, failed: Examination) -> Iterator[Workaround]:
    bad = failed.diagnosis.bad
    names = [node.node.name for node in bad]
    has_a_layout = not bad or any(not node.result or toggles.HAS_A_LAYOUT(node.result.case) for node in bad)
    options: list[Options] = [{LAYOUT: "NCHW"}] if has_a_layout else []
    options += [{F32_ACCUMULATION: "1"}] if subject.case.level == gaps.VISIBLE["float16"] else []
    options += [{OPTIMIZATION: "basic"}, {OPTIMIZATION: "none"}]
    if names and subject.own_names.issuperset(names) and not any("\n" in name for name in names):
        on_cpu = {FORCE_CPU: "\n".join(names)}
        # The optimiser can give a node another name, or fuse it away.
        options += [on_cpu, on_cpu | {OPTIMIZATION: "none"}]
    yield from (Workaround(each, target.name) for each in options)
    if not any(node.why.blame is Blame.MODEL for node in bad):
        yield from (Workaround({}, f"{target.kind}@{release}") for release in _releases(target, version))


def _releases(target: Target, version: str) -> list[str]:
    """The newest, and the one before this. There are none without a network."""
    try:
        releases = target.releases()
    except BadInput:
        return []
    newer = [release for release in releases if Version(release) > Version(version)]
    older = [release for release in releases if Version(release) < Version(version)]
    return newer[-1:] + older[-1:]


def _may_help(lab: Lab, failed: Examination) -> bool:
    """One run rules most candidates out."""
    before = next((cold for cold in failed.diagnosis.colds if cold.status.fails), None)
    if before is None:
        return True
    after, expected = lab.examiner.alone(before.step), lab.examiner.truth(before.step).outputs or []
    if after.observation.outputs is None or before.observation.outputs is None:
        return after.observation.outputs is not None
    old, new = (gaps.widest(result.observation.outputs or [], expected).share for result in (before, after))
    return after.status is Status.PASS or new < old / 2
