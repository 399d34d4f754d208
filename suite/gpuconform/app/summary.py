"""How a run ends: what it says, and its exit status."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from gpuconform.core.configuration import DEFAULT, Description
from gpuconform.core.errors import one_line
from gpuconform.core.settings import DEFAULT_STORE
from gpuconform.pipeline import affected
from gpuconform.pipeline.job import MOST_NEW_HANGS
from gpuconform.pipeline.run import Run
from gpuconform.planning.plan import MIXED, Plan
from gpuconform.planning.sources import Catalogue
from gpuconform.report import kernels, terminal
from gpuconform.targets import registry

_GAVE_UP = (
    f"the run stopped after {MOST_NEW_HANGS} new hangs in one job, and is unfinished;"
    " if those cases are only slow, raise --step-timeout"
)
_OPS_NAMED = 4


@dataclass(frozen=True)
class Summary:
    lines: list[str]
    exit_status: int


def summary_of(run: Run, *, detailed: bool) -> Summary:
    scope = [*_scope(run.plan), *[_GAVE_UP] * run.gave_up]
    if run.plan.settings.baseline is None:
        return Summary([*scope, *run.summary(detailed=detailed), *_next(run)], run.exit_status)
    compared = _against_baseline(run, run.plan.settings.baseline)
    return Summary([*scope, *compared.lines], compared.exit_status)


def _scope(plan: Plan) -> Iterator[str]:
    settings, ops = plan.settings, [op for op in plan.ops if op != MIXED]
    if not plan.hunts:
        return
    taken = sum(len(plan.cases_of(op)) for op in ops)
    named = ", ".join(ops) if len(ops) <= _OPS_NAMED else f"{len(ops)} ops"
    share = "" if settings.shard == (1, 1) else ", shard {}/{}".format(*settings.shard)
    narrowed = "".join(f", only {', '.join(names)}" for names in (settings.modes, settings.toggles) if names)
    if not isinstance(plan.source, Catalogue):
        yield f"{taken:,} case(s) of {one_line(plan.source.name)}{narrowed}{share}"
    elif settings.only_affected:
        yield f"what the change can affect, among all {taken:,} cases of {named}{narrowed}"
    elif settings.profile == "quick":
        declared = sum(len(family.cases) for op in ops for family in plan.source.families_of(op))
        yield f"profile quick: a sample of {taken:,} from the {declared:,} cases of {named}{narrowed}{share}"
    else:
        yield f"profile {settings.profile}: all {taken:,} cases of {named}{narrowed}{share}"


def _next(run: Run) -> Iterator[str]:
    settings = run.plan.settings
    store = [] if settings.store == DEFAULT_STORE else ["--store", run.store.name]
    findings = [row for total in run.totals.values() for row in total.findings]
    if shown := [row for row in findings if not row["expected"]] or (findings if settings.replay else []):
        finding_id = shown[0]["finding_id"]
        yield f"next: {shlex.join(['gpuconform', 'repro', finding_id, '--out', finding_id, *store])}"
    elif not run.judged_every_target:
        yield "next: gpuconform doctor" if run.unstarted else "next: gpuconform cases, to choose others"
    elif settings.profile == "quick" and run.plan.hunts and not run.plan.source.name:
        yield "next: the same command with --profile full, for the cases that were left out"
    else:
        yield f"next: {shlex.join(['gpuconform', 'dashboard', *store])}"


def _against_baseline(run: Run, baseline: str) -> Summary:
    from gpuconform.report import baseline as difference
    from gpuconform.store.reader import Reader

    where, baseline = f"run {run.identity.run_id} in {run.store.name}", registry.resolve(baseline).name
    if not (run.finished or run.gave_up):
        return Summary([f"{where} is unfinished, so nothing was compared"], 2)
    reader = Reader(run.store)
    here = {(name, found.environment) for name, found in run.identity.found.items()}
    parts = {p.target: p for p in reader.run(run.identity.run_id) if (p.target, p.environment) in here}
    lines, broke = [], False
    for name in [name for name in run.totals if name != baseline] or [baseline]:
        known = run.job.assessors.known[name]
        there = run.identity.found[baseline]
        new_toggles = _new_toggles(run.plan, name, there)
        found = difference.between(reader, parts[baseline], parts[name], known, there, new_toggles)
        broke |= found.broke
        results = f"{run.totals[name].counts.total():,} results"
        outcome = "something broke" if found.broke else "nothing broke" if found.lines else "nothing differs"
        lines += [f"{name} against {baseline}, in {results}: {outcome}", *(f"  {x}" for x in found.lines)]
        if affected.traces_decide(run.job) and name != baseline and run.finished:
            lines += (f"  {line}" for line in _traces(run, name))
        if found.uncompared:
            lines.append(f"  {found.uncompared:,} case(s) could not be compared: a side did not judge them")
    lines += (
        f"{name}: nothing could be judged: {one_line(total.refusal, 400)}"
        for name, total in run.totals.items()
        if not (total.judged_any or run.judged_every_target)
    )
    lines += (*terminal.describe_unstarted(run.unstarted), where)
    return Summary(lines, 1 if broke else 0 if run.judged_every_target and run.finished else 2)


def _new_toggles(plan: Plan, target: str, baseline: Description) -> set[str]:
    toggles = plan.toggles[target]
    lacking = {toggle.name for toggle in toggles.values() if not toggle.needs <= baseline.capabilities}
    has_default = DEFAULT in (plan.selection.toggle or [DEFAULT]) and toggles[DEFAULT].name not in lacking
    return lacking if has_default and not plan.settings.replay else set()


def _traces(run: Run, target: str) -> Iterator[str]:
    traces, texts = run.totals[target].traces, affected.changed_texts(run.plan, target)
    changed, traced = len(traces.changed), len(traces.traced)
    yield f"{changed:,} of {traced:,} cases have another trace and ran; the rest did not"
    if run.plan.has_other_machine_code:
        yield "the builds differ in their machine code, so the quick profile ran too"
    unreached = [f"{sign} {text}" for text, sign in texts.items() if text not in traces.reached_texts]
    yield from kernels.changed(run.record_changed_kernels(target), unreached)
