"""Tells how a model fares on other GPUs, from the nodes for which the runtime picks other shaders there."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from gpuconform.analysis.localising import apart
from gpuconform.analysis.localising.diagnosis import Diagnosis, distinct, pieces_of
from gpuconform.analysis.localising.records import BadNode, CheckContext, Why
from gpuconform.core.configuration import Toggle
from gpuconform.core.errors import BadInput
from gpuconform.core.finding import Blame
from gpuconform.core.poses import Pose
from gpuconform.core.status import Status
from gpuconform.core.trace import Dispatch, gist
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result, Verdict
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.executor import Executor
from gpuconform.models.pieces import Piece
from gpuconform.models.subject import Subject
from gpuconform_wgsl import uses_subgroups

_Shaders = frozenset[tuple[object, bool]]
"""What tells each from other shaders, and whether it uses subgroups."""


@dataclass(frozen=True)
class OnGpu:
    pose: Pose
    other_kernels: list[str]
    """The ops for which it gets other shaders than this adapter does."""
    is_examined: bool = False
    results: list[Result] = field(default_factory=list)
    """Of one node for each set of shaders that had to be run."""
    bad: list[BadNode] = field(default_factory=list)
    """Also those that are wrong here and stay so."""
    doubt: str = ""
    """Why the model cannot be called right there."""

    @property
    def hazards(self) -> list[str]:
        """The first of each kernel, since an unrolled loop repeats one on many lines."""
        every = [each for result in self.results for each in result.observation.hazards]
        return [str(each) for each in {each.kernel: each for each in reversed(every)}.values()]

    @property
    def verdict(self) -> Verdict:
        """A hazard does not fail a model whose output is right."""
        if self.bad:
            return replace(
                self.bad[0].verdict, message=f"as {self.pose.toggle}, {self.bad[0].verdict.message}"
            )
        if self.doubt:
            return Verdict(Status.UNJUDGED, f"as {self.pose.toggle}, {self.doubt}")
        return Verdict(Status.PASS)


def on_gpus(context: CheckContext, subject: Subject, here: Diagnosis, names: Sequence[str]) -> list[OnGpu]:
    """The GPUs of these names are examined. With none, it only finds which of all would run other shaders."""
    executor = context.examiner.executor
    toggles = [t for t in executor.target.toggles() if t.pose and (not names or t.pose.name in names)]
    # A device is kept wherever the tap works, and a pose needs the tap.
    if names and not executor.tap.keeps_device:
        raise BadInput(f"--gpu needs the tap, which does not work on {executor.target.name} here")
    if not (toggles and executor.tap.keeps_device):
        return []
    pieces = list(
        filter(toggles[0].affects, pieces_of(here.colds if names else here.colds[:1], subject.flat_run_of))
    )
    failing = [piece for bad in here.bad if (piece := _failing_alone(bad)) and toggles[0].affects(piece)]
    kinds = list({piece.kind: piece for piece in reversed([*failing, *pieces])}.values())
    context.progress("finding the kernels of other GPUs")
    plain, runs, found = _shaders(executor, kinds), dict[object, Result](), []
    for toggle in toggles:
        assert toggle.pose
        posed = replace(executor, toggle=executor.toggle.plus(toggle))
        shaders = _shaders(posed, kinds)
        gpu = OnGpu(toggle.pose, sorted({p.op for p in kinds if shaders[p.kind] != plain[p.kind]}))
        if names:
            # The same text may go wrong at another subgroup size.
            due = {k: own for k, own in shaders.items() if own != plain[k] or _has_subgroups(own)}
            gpu = _examined(gpu, here, [*failing, *pieces], due, _runner(context, posed, runs))
        found.append(gpu)
    return found


def _failing_alone(bad: BadNode) -> Piece | None:
    return apart.piece_of(bad.result) if bad.result and bad.why is Why.ALONE else None


def _shaders(executor: Executor, kinds: Sequence[Piece]) -> dict[str, _Shaders]:
    """By kind, from a dry run."""
    dry = replace(executor, tap=replace(executor.tap, traces=True, is_dry=True))
    observed = (seen for chunk in apart.chunks(kinds) for seen in dry.run(list(map(Step.of, chunk))))
    return {
        piece.kind: frozenset(
            ((gist(each.shader)[1], each.overrides), uses_subgroups(each.shader.source))
            for each in seen.trace
            if isinstance(each, Dispatch)
        )
        for piece, seen in zip(kinds, observed, strict=True)
    }


def _has_subgroups(shaders: _Shaders) -> bool:
    return any(uses for _, uses in shaders)


def _runner(
    context: CheckContext, posed: Executor, runs: dict[object, Result]
) -> Callable[[Piece, _Shaders, bool], Result]:
    """`runs` lets GPUs that have the same shaders for a node share one run of it."""
    pose = posed.toggle.pose
    assert pose

    def on(toggle: Toggle, piece: Piece) -> Result:
        context.progress(f"running {piece.node} as {pose.toggle}")
        result = Examiner(replace(posed, toggle=toggle), context.oracle).alone(Step.of(piece))
        context.oracle.forget()
        return result

    def run(piece: Piece, shaders: _Shaders, fails_here: bool) -> Result:
        if (key := (piece, shaders, _has_subgroups(shaders) and pose.subgroup_size)) not in runs:
            # The simulator has no shader compiler, so it cannot clear a node of a fault that may lie in one.
            driven = on(replace(posed.toggle, simulates=False), piece) if fails_here else None
            runs[key] = driven if driven and driven.status.fails else on(posed.toggle, piece)
        return runs[key]

    return run


def _examined(
    gpu: OnGpu,
    here: Diagnosis,
    pieces: Sequence[Piece],
    due: dict[str, _Shaders],
    run: Callable[[Piece, _Shaders, bool], Result],
) -> OnGpu:
    """Of the nodes that get the same shaders, one that is wrong here is run, or else the smallest.

    If it fails, so that the shaders are in doubt, one of each other kind runs too.
    """
    failing = set(filter(None, map(_failing_alone, here.bad)))
    groups = defaultdict(list)
    for piece in pieces:
        if piece.kind in due:
            groups[due[piece.kind]].append(piece)
    bad = [node for node in here.bad if not ((alone := _failing_alone(node)) and alone.kind in due)]
    # A node that is wrong only among others may not be so with other kernels, and no lone run can tell.
    unsure = [node for node in bad if node.why.blame is not Blame.MODEL and node.node.op in gpu.other_kernels]
    unsure = [node for node in unsure if not _failing_alone(node)]
    bad, results = [node for node in bad if not any(node is each for each in unsure)], []
    for shaders, group in groups.items():
        ranked = sorted(group, key=lambda piece: (piece not in failing, piece.nbytes))
        for kind in dict.fromkeys(piece.kind for piece in ranked):
            alike = [piece for piece in ranked if piece.kind == kind]
            results.append(result := run(alike[0], shaders, alike[0] in failing))
            if result.status.fails and result.status is not Status.HAZARD:
                bad += [BadNode(piece.node, Why.ALONE, result.verdict, result) for piece in alike]
            elif alike[0] is ranked[0]:
                break
    unjudged = (f"{apart.piece_of(r).node}: {r.verdict.message}" for r in results if not r.status.is_judged)
    inside = (
        f"{node.node} is wrong here only within the model, and gets other kernels there" for node in unsure
    )
    doubts = itertools.chain(unjudged, inside)
    return replace(gpu, is_examined=True, results=results, bad=distinct(bad), doubt=next(doubts, ""))
