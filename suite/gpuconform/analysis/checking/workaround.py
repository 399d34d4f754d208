"""Searches for a configuration in which a failing model passes."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gpuconform.analysis.checking.examination import Examination, examine
from gpuconform.analysis.localising.records import CheckContext
from gpuconform.core.configuration import Options
from gpuconform.core.errors import BadInput, one_line
from gpuconform.core.finding import Blame
from gpuconform.core.status import Status
from gpuconform.models.request import Request
from gpuconform.models.subject import Subject
from gpuconform.numerics import gaps
from gpuconform.targets import toggles
from gpuconform.targets.target import Target
from gpuconform.targets.workarounds import FailingModel

ContextFor = Callable[[str, Options], CheckContext]
"""For a target and options on top of the user's. It raises BadInput if the target does not take them."""


@dataclass(frozen=True)
class Workaround:
    options: Options
    """Empty if it takes another release instead."""
    target: str

    def __str__(self) -> str:
        shown = {k: f"<{len(v.splitlines())} names>" if "\n" in v else v for k, v in self.options.items()}
        return one_line(", ".join(map("=".join, shown.items())) or self.target, 300)


@dataclass(frozen=True)
class Search:
    found: Workaround | None
    tried: list[Workaround]


def search(
    context: CheckContext,
    context_for: ContextFor,
    subject: Subject,
    request: Request,
    failed: Examination,
    version: str,
) -> Search:
    """Stops at the first that passes, of those that cost the least speed."""
    context.progress("looking for a workaround")
    ops, tried = {bad.node.op for bad in failed.bad}, []
    for candidate in _candidates(context.examiner.executor.target, version, subject, failed):
        with contextlib.suppress(BadInput):
            other = context_for(candidate.target, candidate.options)
            status = (
                examine(other, subject, request, ops).status if _may_help(other, failed) else failed.status
            )
            # Nothing can be said of one under which, say, no node is left on WebGPU.
            tried += [candidate] if status.is_judged else []
            if status is Status.PASS:
                return Search(candidate, tried)
    return Search(None, tried)


def _candidates(target: Target, version: str, subject: Subject, failed: Examination) -> Iterator[Workaround]:
    bad = failed.bad
    names = [node.node.name for node in bad]
    kernels = [node for node in bad if node.why.blame is not Blame.MODEL]
    model = FailingModel(
        uses_f16=subject.uses_f16,
        may_depend_on_layout=not bad
        or any(not n.result or toggles.HAS_A_LAYOUT(n.result.case) for n in kernels),
        bad_nodes=names if subject.own_names.issuperset(names) else [],
    )
    yield from (Workaround(options, target.name) for options in target.workarounds(model))
    if len(kernels) == len(bad):
        # Without a network there is no list of releases.
        with contextlib.suppress(BadInput):
            yield from (Workaround({}, other) for other in target.alternatives(version))


def _may_help(context: CheckContext, failed: Examination) -> bool:
    """One run rules most candidates out: of a bad node's own small case, or else of the model."""
    context.progress("one run")
    if small := next((bad.result for bad in failed.bad if bad.result), None):
        again = context.examiner.last_of(small.steps, small.case)
        return not (again and again.status.fails)
    before = next((cold for cold in failed.diagnosis.colds if cold.status.fails), None)
    if before is None:
        return True
    after, expected = context.examiner.alone(before.step), context.examiner.truth(before.step).outputs or []
    if after.observation.outputs is None or before.observation.outputs is None:
        return after.observation.outputs is not None
    old, new = (gaps.widest(result.observation.outputs or [], expected).share for result in (before, after))
    return after.status is Status.PASS or new < old / 2
