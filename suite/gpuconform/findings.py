"""Groups failed results by cause, and shrinks each group to its smallest trigger."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from gpuconform import modes
from gpuconform.hunt import wrong_hit
from gpuconform.judge import Judge, Result
from gpuconform.status import Status
from gpuconform.targets.base import Shader, short_hash
from gpuconform.trial import Step
from gpuconform_cases.case import Case

COLLISION = "collision"

_SHRINKS_TRIED = 12


@dataclass(frozen=True)
class Cause:
    """What a finding's id is made of. Nothing in it changes with a version, a run or an extent."""

    kind: str
    op: str
    detail: str
    toggle: str = ""
    """Empty if the fault shows without one."""

    def finding_id(self, target_kind: str) -> str:
        # Not the toggle's name, since `combined` meets the faults of the others again.
        digest = short_hash(
            repr([target_kind, str(self.kind), self.op, self.detail, "toggled" * bool(self.toggle)])
        )
        return f"{re.sub('[^A-Za-z0-9]+', '_', self.op)}-{digest[:8]}"


@dataclass
class Finding:
    cause: Cause
    trigger: Result
    """The last step of the smallest trial that shows it."""
    results: list[Result]
    shaders: tuple[Shader, Shader] | None = None
    """For a collision: the shader that ran, and the one that should have."""

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.trigger.trial.steps[: self.trigger.index + 1]

    @property
    def parameter(self) -> str:
        """In what the victim differs from the case that poisons it."""
        others = [case for step in self.steps for case in step.cases if case != self.trigger.case]
        return ", ".join(modes.differences(others[0], self.trigger.case)) if len(others) == 1 else ""


def group(judge: Judge, untoggled: Judge, failures: Iterable[Result]) -> list[Finding]:
    findings: dict[Cause, Finding] = {}
    # The simplest failure of each cause comes first, and so is the one that is shrunk.
    for result in sorted(
        failures, key=lambda r: (r.index, len(r.step.cases), len(r.case.changes), r.case.elements)
    ):
        cause, smallest = _cause_of(judge, result)
        if judge is not untoggled and cause.kind not in (COLLISION, Status.STATE_DEPENDENT):
            plain = untoggled.cold(smallest.step)
            if plain.verdict.status is not smallest.status:
                cause = dataclasses.replace(cause, toggle=judge.rig.toggle.name)
        if cause not in findings:
            trigger = (
                _shrunk_history(judge, result) if smallest is result and not _is_alone(result) else smallest
            )
            findings[cause] = Finding(
                cause, trigger, [], wrong_hit(judge, trigger) or wrong_hit(judge, result)
            )
        findings[cause].results.append(result)
    return list(findings.values())


def _is_alone(result: Result) -> bool:
    return len(result.trial.steps) == 1 and len(result.step.cases) == 1


def shrunk_alone(judge: Judge, result: Result) -> Result | None:
    """The simplest case that fails as this one does when cold, or None if it needs other work before it."""
    alone = judge.last_of([result.step.only(result.case)], result.case)
    if alone is None or not (alone.status.fails or alone.status is result.status):
        return None
    return _shrunk_case(judge, alone)


def _cause_of(judge: Judge, result: Result) -> tuple[Cause, Result]:
    case = result.case
    if shaders := wrong_hit(judge, result):
        return Cause(COLLISION, case.op, shaders[1].kernel), result
    if (smallest := shrunk_alone(judge, result)) is None:
        return Cause(result.status, case.op, case.family), result
    # Garbage is flaky on one night and merely wrong on the next.
    kind = (
        Status.MISMATCH
        if smallest.status is Status.FLAKY and smallest.verdict.wrong_elements
        else smallest.status
    )
    if kind in (Status.ERROR, Status.UNSUPPORTED):
        return Cause(kind, case.op, _without_particulars(smallest.verdict.message)), smallest
    return Cause(kind, case.op, _what_is_special(smallest.case)), smallest


def _without_particulars(message: str) -> str:
    """What an error says, less the layers that passed it on, C++ signatures, names and numbers."""
    innermost = re.split(r"Status Message: | was false\. ", message)[-1]
    return " ".join(
        re.sub(r"\S*(::|\.cc:|\.h:)\S*|'[^']*'|[-\d]+|[\[{(][^\]})]*[\]})]", "", innermost).split()
    )[:120]


def _what_is_special(case: Case) -> str:
    """Its family and changes. A word (`dtype=f16`) tells causes apart; numbers and value profiles don't."""
    words = {name: re.match(r"(?!scalar)[a-z]+(\d\d)?", text) for name, text in case.changes.items()}
    named = [f"{name}={word[0]}" if word and name != "values" else name for name, word in words.items()]
    return f"{case.family}:{','.join(named)}"


def _fails_alike(result: Result | None, model: Result) -> bool:
    wrong = (Status.MISMATCH, Status.FLAKY)
    return result is not None and (
        result.status is model.status or {result.status, model.status} <= set(wrong)
    )


def _shrunk(result: Result, candidates: Callable[[Result], Iterable[Result | None]]) -> Result:
    """Take the first candidate that still fails, until none does."""
    while smaller := next((found for found in candidates(result) if _fails_alike(found, result)), None):
        result = smaller
    return result


def _shrunk_case(judge: Judge, result: Result) -> Result:
    def candidates(current: Result) -> Iterable[Result | None]:
        step, case = current.step, current.case
        if step != Step.of(case):
            yield judge.last_of([Step.of(case)], case)
        for simpler, _ in zip(case.simpler(), range(_SHRINKS_TRIED), strict=False):
            yield judge.last_of([step.only(simpler)], simpler)

    return _shrunk(result, candidates)


def _shrunk_history(judge: Judge, result: Result) -> Result:
    """Down to the step that poisons the victim, and then both down to their simplest cases."""
    shaders = wrong_hit(judge, result)

    def still_fails(steps: Sequence[Step], case: Case) -> Result | None:
        found = judge.last_of(steps, case)
        return found if found and (not shaders or wrong_hit(judge, found)) else None

    def candidates(current: Result) -> Iterable[Result | None]:
        *history, victim = current.trial.steps[: current.index + 1]
        case = current.case
        if len(victim.cases) > 1:
            yield from (still_fails([Step.of(c), Step.of(case)], case) for c in victim.cases if c != case)
        for fewer in _parts_of(history):
            yield still_fails([*fewer, victim], case)
        if len(history) == 1 and len(history[0].cases) == len(victim.cases) == 1:
            [poison] = history[0].cases
            if [*history, victim] != [Step.of(poison), Step.of(case)]:
                yield still_fails([Step.of(poison), Step.of(case)], case)
            for simpler, _ in zip(poison.simpler(), range(_SHRINKS_TRIED // 3), strict=False):
                yield still_fails([history[0].only(simpler), victim], case)
            for simpler, _ in zip(case.simpler(), range(_SHRINKS_TRIED // 3), strict=False):
                yield still_fails([*history, victim.only(simpler)], simpler)

    return _shrunk(result, candidates)


def _parts_of(history: list[Step]) -> Iterable[list[Step]]:
    """Each half, then all but each quarter."""
    if len(history) > 1:
        half, quarter = len(history) // 2, -(-len(history) // 4)
        yield from (history[:half], history[half:])
        yield from (history[:start] + history[start + quarter :] for start in range(0, len(history), quarter))
