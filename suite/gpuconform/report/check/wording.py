"""A report in plain words: the answer, the reasons, what to do, and then the facts."""

import math
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator

from gpuconform.analysis.checking.decoding import Decoding
from gpuconform.analysis.checking.fixing import Fix
from gpuconform.analysis.checking.gpus import OnGpu
from gpuconform.analysis.checking.known_faults import KnownMatch
from gpuconform.analysis.checking.report import ModelReport
from gpuconform.analysis.localising.diagnosis import largest_error
from gpuconform.analysis.localising.explanations import RUINED
from gpuconform.analysis.localising.records import BadNode, Flip, Rounding, Why
from gpuconform.core.errors import one_line
from gpuconform.core.finding import Blame
from gpuconform.core.status import Mode, Status
from gpuconform.core.verdict import Result
from gpuconform.models import pinning, preparing
from gpuconform.models.messages import plainly
from gpuconform.numerics.gaps import Gap
from gpuconform.report import snippets
from gpuconform.targets.ort.options import FORCE_CPU

_NAMES_SHOWN = 4
_ANSWERS = {
    Status.PASS: "gives the right output",
    Status.MISMATCH: "gives a WRONG output",
    Status.STATE_DEPENDENT: "is right at first, but gives a WRONG output once it has run before",
    Status.FLAKY: "gives another output from one run to the next",
    Status.ERROR: "FAILS with an error",
    Status.CRASH: "CRASHES the runtime",
    Status.TIMEOUT: "HANGS, or takes longer than --step-timeout",
}
_WRONG_NUMBERS = (Status.MISMATCH, Status.STATE_DEPENDENT, Status.FLAKY)
_WHY = {
    Why.ALONE: "fails, also on its own",
    Why.POISONED: "is right on its own, but wrong after other nodes have run",
    Why.INSIDE: "is wrong inside the model, given the values that reach it",
    Why.TOGETHER: "is right on its own, but fails together with its neighbours",
    Why.OVERFLOW: "is the first to overflow or turn NaN",
    Why.OPEN: "gets values for which WebGPU promises no accurate result",
    Why.DRIFT: "is where rounding has ruined the values, though each step is within its bound",
}
_OUTPUT = re.compile(r"^output (\d+)")
_TOO_NEW = re.compile(r"opset|IR version", re.IGNORECASE)


def lines(report: ModelReport, run_id: str, store: str) -> Iterator[str]:
    """Names and messages come from the model, so no line can hold a control character."""
    yield one_line(f"{report.subject.case.id} on {report.target} {_answer(report)}{_main_output(report)}.")
    for line in (
        *_reasons(report),
        *_gpus(report),
        *_advice(report),
        *_facts(report),
        *_next_steps(report, run_id, store),
    ):
        yield "  " + "".join(char if char.isprintable() else "?" for char in line)


def snippets_of(report: ModelReport) -> dict[str, str]:
    """They also hold the options that the user gave, since the workaround was tried on top of those."""
    if not report.options:
        return {}
    options = {**report.given_options, **report.options}
    return snippets.for_target(report.target, report.description.version, options)


def ending(report: ModelReport) -> str:
    verdict, mode = report.found.verdict
    words = f"{verdict.status}: {plainly(verdict.message)}"
    if verdict.status.fails:
        words = f"{verdict.status} ({mode}), with {len(report.findings)} finding(s)"
        words += ", accepted" if report.is_accepted else ""
    elif verdict.status is Status.PASS:
        results = report.found.results
        unjudged = sum(not result.status.is_judged for result in results)
        words = (
            f"pass, though {unjudged} of its {len(results)} results could not be judged"
            if unjudged
            else "pass"
        )
    return one_line(f"{report.subject.case.id} on {report.target}: {words}")


def _answer(report: ModelReport) -> str:
    verdict, mode = report.found.verdict
    if not verdict.status.is_judged:
        return f"could not be checked: {_obstacle(report)}"
    if (
        report.bad
        and not report.found.diagnosis.bad
        and not any(r.status.fails for r in report.found.results)
    ):
        names = ", ".join(gpu.pose.name for gpu in report.found.gpus if gpu.bad)
        return f"is right here, but has a node that gives WRONG results on {names}"
    if report.bad and not any(result.status.fails for result in report.found.results):
        return "has a node that gives WRONG results, though these inputs hide it in the output"
    if mode is Mode.CAPTURED and verdict.status.fails:
        return "gives a WRONG output under graph capture"
    if report.blame is Blame.MODEL:
        return f"{_ANSWERS[verdict.status]}, and the model is at fault, not the runtime"
    rounding = report.found.diagnosis.rounding
    if verdict.status.fails or not rounding:
        return _ANSWERS[verdict.status]
    if any(each.flip and not each.flip.is_by_design and each.gap.share > RUINED for each in rounding):
        return "is computed correctly, but one rounding that goes the other way changes its output a lot"
    return "gives the right output, but for rounding"


def _main_output(report: ModelReport) -> str:
    """A model's other outputs, such as its cache, mean little to its user."""
    outputs, gap = report.subject.case.outputs, report.main_gap()
    differs = report.status in _WRONG_NUMBERS or (
        report.status is Status.PASS and report.found.diagnosis.rounding
    )
    if gap is None or len(outputs) == 1 or not differs:
        return ""
    if (wrong := report.wrong_outputs) and gap.output not in wrong:
        return f": {outputs[wrong[0]]!r} is wrong, though {outputs[gap.output]!r} is right"
    return f": {outputs[gap.output]!r} {_gap(gap)}"


def _gap(gap: Gap, *, may_be_zero: bool = False) -> str:
    if gap.shapes:
        return f"has shape {list(gap.shapes[0])}, and on the CPU {list(gap.shapes[1])}"
    if not gap.largest or math.isinf(gap.largest):
        return "is infinite or NaN where the CPU's is not" if gap.largest else "equals the CPU's"
    facts = [f"differs from the CPU's by up to {gap.largest:.3g}"]
    if gap.cosine is not None and gap.share > 1 and may_be_zero:
        facts += ["the CPU's is next to zero"]
    elif gap.cosine is not None:
        facts += [f"{percent(gap.share)} of its size", f"cosine similarity {gap.cosine:.6f}"]
    if gap.rows:
        facts += [f"the arg-max changes in {gap.argmax_changes or 'none'} of {gap.rows} row(s)"]
    return "; ".join(facts)


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def _obstacle(report: ModelReport) -> str:
    verdict, mode = report.found.verdict
    message = plainly(verdict.message)
    if verdict.status is Status.UNSUPPORTED and _TOO_NEW.search(message):
        opset = preparing.opset_of(report.subject.origin.outline)
        return f"its opset, {opset}, or its IR version is too new for the target: {message}"
    return f"under graph capture, {message}" if mode is Mode.CAPTURED else message


def _reasons(report: ModelReport) -> Iterator[str]:
    groups: dict[object, list[BadNode]] = defaultdict(list)
    for bad in report.bad:
        groups[bad.why, bad.poisoner, bad.why is Why.TOGETHER or bad.node.op].append(bad)
    for first, *others in groups.values():
        yield f"{first.node} {_why(first)}: {plainly(first.verdict.message)}"
        if others:
            yield f"  So too: {_listed([str(bad.node) for bad in others])}"
    if (failed := max(report.found.results, key=largest_error)).status.fails:
        if report.blame is not Blame.MODEL:
            yield _on_inputs(report, failed)
        if not report.bad and failed.trial.mode is Mode.COLD:
            yield f"No node shows why{', and rounding does not explain it' * bool(failed.verdict.flaws)}."
    if report.blame is Blame.OPTIMIZER:
        yield "It is right with less optimisation, so the cause is a rewrite or a fused node."
    yield from map(_known, {match.fault: match for match in report.known}.values())
    if rounding := report.found.diagnosis.rounding:
        yield from _rounding(report, max(rounding, key=lambda each: each.gap.share))
    if report.found.decoding:
        yield _decoding(report.found.decoding)
    if report.texts:
        yield from (f"  On the CPU: {report.texts.on_cpu!r}", f"  On WebGPU:  {report.texts.on_target!r}")


def _on_inputs(report: ModelReport, failed: Result) -> str:
    """Many faults need a certain length or size, so it gives the first input's shape."""
    shapes = (
        f", with {name!r} of shape {list(x.shape)}" for name, x in failed.case.feeds(failed.step.draw).items()
    )
    message = _OUTPUT.sub(lambda found: repr(failed.case.outputs[int(found[1])]), failed.verdict.message, 1)
    where = f"input set {failed.step.draw}" if failed.case.id == report.subject.case.id else failed.case.id
    return f"On {where}{next(shapes, '')}: {plainly(message, 600)}"


def _why(bad: BadNode) -> str:
    if bad.poisoner is None:
        return _WHY[bad.why]
    other = "itself at another shape" if bad.poisoner == bad.node else bad.poisoner
    return f"is right on its own, but poisoned by {other}, whose cached shader it is handed"


def _known(match: KnownMatch) -> str:
    fault, words = match.fault, "This is" if match.is_certain else "It fails like"
    return f"{words} the known fault {fault.finding_id}: {fault.reason}" + (
        f" ({fault.link})" * bool(fault.link)
    )


def _rounding(report: ModelReport, rounding: Rounding) -> Iterator[str]:
    outputs, gap = report.subject.case.outputs, rounding.gap
    if len(outputs) == 1 or gap.output != report.subject.main_output:
        yield f"Output {outputs[gap.output]!r} {_gap(gap, may_be_zero=not rounding.flip)}."
    yield "That is rounding, not a fault: every node is within its bound, given the values that reach it."
    if rounding.flip:
        yield f"  {_flip(rounding.flip)}"


def _flip(flip: Flip) -> str:
    if flip.is_by_design:
        return f"From {flip.node} on, the model asks for activations in int8 (accuracy_level=4)."
    words = f"The first to round the other way is {flip.node}: {flip.changed} of {flip.elements}"
    if tie := flip.tie:
        return (
            f"{words}, by up to {flip.largest:g}; at {tie.index} the CPU rounds {tie.due:.9g} "
            f"and the target {tie.got:.9g}, {tie.margin:.2g} of a step from the tie."
        )
    return f"{words}."


def _decoding(decoding: Decoding) -> str:
    if token := decoding.first_to_differ:
        return (
            f"Token {token.number} of {decoding.tokens} is the first to differ: {token.got}, where the CPU "
            f"prefers {token.due} by {token.lead:.3g}. The logits differ by up to {decoding.gap.largest:.3g}."
        )
    if decoding.worst[1].outputs is None:
        return f"Decoding fails at {decoding.worst[0].id}: {plainly(decoding.worst[1].message)}"
    return f"All {decoding.tokens} tokens, decoded on the target's own cache, are the CPU's."


def _gpus(report: ModelReport) -> Iterator[str]:
    gpus = report.found.gpus
    if not any(gpu.is_examined for gpu in gpus):
        return
    width = max(len(gpu.pose.name) for gpu in gpus) + 1
    for gpu in gpus:
        yield f"{gpu.pose.name + ':':{width}} {_on_gpu(report, gpu)}"
    for hazard in dict.fromkeys(hazard for gpu in gpus for hazard in gpu.hazards):
        names = ", ".join(gpu.pose.name for gpu in gpus if hazard in gpu.hazards)
        yield f"A hazard on {names}: {one_line(hazard, 400)}"


def _on_gpu(report: ModelReport, gpu: OnGpu) -> str:
    kernels = (
        f"other kernels for {', '.join(gpu.other_kernels)}"
        if gpu.other_kernels
        else "the same kernels as here"
    )
    if gpu.bad:
        faults = dict.fromkeys(m.fault.finding_id for m in report.known if m.node == gpu.bad[0].node)
        more = f" and {len(gpu.bad) - 1} more" * (len(gpu.bad) > 1)
        return f"WRONG at {gpu.bad[0].node}{more}{''.join(f' ({name})' for name in faults)}; {kernels}"
    if not gpu.verdict.status.is_judged:
        return f"not judged: {plainly(gpu.doubt)}"
    return f"right; {kernels}"


def _adapter(report: ModelReport) -> str:
    gpus, ran = report.found.gpus, f"It ran on {report.description.adapter}."
    if not gpus or gpus[0].is_examined:
        return ran
    if others := [gpu.pose.name for gpu in gpus if gpu.other_kernels]:
        return f"{ran} It would run other kernels on {', '.join(others)}: --gpu all checks those."
    return f"{ran} Other GPUs would run the same kernels."


def _advice(report: ModelReport) -> Iterator[str]:
    everywhere = ", here and on all these GPUs" * any(gpu.is_examined for gpu in report.found.gpus)
    if report.workaround:
        yield f"Workaround: it passes {'with' if report.options else 'on'} {report.workaround}{everywhere}"
        for language, code in snippets_of(report).items():
            yield from (f"  {snippets.LABELS[language]}:", *(f"    {line}" for line in code.split("\n")))
    elif report.search.tried:
        yield f"None of these cures it: {'; '.join(map(str, report.search.tried))}."
        if not report.subject.own_names.issuperset(bad.node.name for bad in report.bad):
            yield f"  {FORCE_CPU} was not tried, since the file gives these nodes no names of their own."
    if report.fix:
        yield _fix(report.fix)
    elif report.f32_may_help:
        yield "--fix OUT.onnx looks for the fewest nodes that cure it when they are kept in f32."


def _next_steps(report: ModelReport, run_id: str, store: str) -> Iterator[str]:
    if report.is_accepted:
        yield "Your --expectations accept this failure."
    elif report.status.fails:
        is_known = bool(report.known) and {m.node for m in report.known} >= {bad.node for bad in report.bad}
        for finding in () if is_known or report.blame is Blame.MODEL else report.findings:
            command = ["gpuconform", "repro", finding, "--store", store, "--out", finding]
            yield f"To report it: {shlex.join(command)}"
        command = ["gpuconform", "expect", run_id, "--store", store]
        yield f"To accept it: {shlex.join(command)} >> known.toml, and add --expectations known.toml"


def _fix(fix: Fix) -> str:
    if fix.path is None:
        return f"--fix wrote nothing: {fix.reason}."
    nodes = _listed([repr(name) for name in fix.nodes])
    return f"Wrote {fix.path}, with {len(fix.nodes)} node(s) in f32 ({nodes}). Checked again: {fix.status}."


def _facts(report: ModelReport) -> Iterator[str]:
    found, on_cpu = report.found, report.cpu_nodes
    ops = ", ".join(f"{count} {op}" for op, count in Counter(node.op for node in on_cpu).most_common())
    fallen = (
        f"{len(on_cpu)} fall{'s' * (len(on_cpu) == 1)} back to the CPU: {ops}"
        if on_cpu
        else "none falls back to the CPU"
    )
    if report.webgpu_nodes is not None:
        yield f"{report.webgpu_nodes} node(s) run on WebGPU, and {fallen}."
    elif on_cpu:
        yield f"Of its nodes, {fallen}."
    yield _adapter(report)
    if on_cpu and report.status is Status.UNSUPPORTED:
        yield f"On the CPU: {_listed(list(map(str, on_cpu)))}"
    for cold in found.diagnosis.colds if report.status is Status.PASS else ():
        if not cold.status.is_judged:
            yield f"Input set {cold.step.draw} could not be judged: {plainly(cold.verdict.message)}"
    for note in found.diagnosis.notes[:1]:
        yield f"On the CPU too, these inputs leave the finite numbers: {note}."
    for number, gap in report.disputed_outputs[:1]:
        output = report.subject.case.outputs[gap.output]
        yield f"The folder's expected {output!r} of set {number} was not used: it {_gap(gap)}."
    if count := len(pinning.random_nodes(report.subject.origin.outline)):
        yield f"{count} node(s) that draw random numbers were given fixed draws."
    if found.diagnosis.obstacle and report.status.fails:
        yield f"Its nodes could not be examined one by one: {plainly(found.diagnosis.obstacle)}"
    if report.is_safe_under_capture:
        yield "It is safe under graph capture."
    elif found.captured and found.verdict[1] is not Mode.CAPTURED:
        what = "is NOT safe" if found.capture.status.fails else "could not be checked"
        yield f"It {what} under graph capture: {plainly(found.capture.message, 200)}"
    elif report.status is Status.PASS:
        yield "Graph capture was not tried: it needs a target, and tensors, that can stay on the device."


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more (see --json)" if more > 0 else "")
