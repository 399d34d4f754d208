"""Matches symptoms with what is known. It runs nothing, so it applies to a stored run as to a live one."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from gpuconform.analysis.known import VARIES, Failure, Fault, KnownFile
from gpuconform.core.configuration import Description
from gpuconform.core.errors import BadInput
from gpuconform.core.finding import WORSE, Signature, Symptom, Trigger
from gpuconform.core.poses import POSES
from gpuconform.core.sameness import OF_A_SHADER, is_regression, is_same
from gpuconform.core.status import Mode, Status

# A fault that gives one message in this many ops lies in code that all ops share.
_OPS_OF_SHARED_CODE = 3
_POSED = [pose.toggle for pose in POSES.values()]
_NAMES_A_LIMIT = re.compile(r"\bnot (yet )?(support|implement)|\bonly support", re.I)


@dataclass(frozen=True)
class Match:
    """The known fault that a failure is, or probably is."""

    fault: Fault
    differs: str
    """How the failure differs from the listed one, if it does."""
    is_heeded: bool

    @property
    def excuses(self) -> bool:
        return self.is_heeded and not self.differs


class Expectations:
    """In its methods, `options` are the toggles and the KEY=VALUE options that are in effect."""

    def __init__(
        self, heeded: Sequence[KnownFile], others: Sequence[KnownFile], target: str, found: Description
    ) -> None:
        """`others` excuse nothing, but still name what they describe, and their witnesses still run."""
        files, self._here = [*heeded, *others], (target, found)
        self.faults = {f.name: f for file in reversed(files) for f in file.fault if f.is_for(target)}
        self.open_faults = [f for file in heeded for f in file.fault if f.covers(target, found)]
        """Those that this target, version and adapter should have."""
        self._unsupported = [u for file in heeded for u in file.unsupported if u.covers(target, found)]
        self.lists_support = bool(self._unsupported)
        self._failures = [f for file in files for f in file.failure if f.is_for(target)]
        self._heeded = {id(failure) for file in heeded for failure in file.failure}
        self._alone = functools.cache(self._failures_alone)
        self._by_op, self._by_message = defaultdict(list), defaultdict(list)
        for failure in self._failures:
            self._by_op[failure.op.casefold()].append(failure)
            if failure.signature().has_message:
                self._by_message[failure.detail].append(failure)
        if unknown := {failure.fault for failure in self._failures} - self.faults.keys():
            raise BadInput(f"a [[failure]] is of the fault {min(unknown)!r}, which no [[fault]] is named")

    def match(self, symptom: Symptom, options: Collection[str]) -> Match | None:
        """Among all faults, even those of other releases, so that one which returns keeps its name."""
        own = self._nearest(symptom.case_id, symptom.signature, options, is_trigger=False)
        if not symptom.triggers or (own and own.excuses):
            return own
        each = [self.match_trigger(trigger, options) for trigger in symptom.triggers]
        return max(filter(None, each), key=_doubt) if all(each) else None

    def match_trigger(self, trigger: Trigger, options: Collection[str]) -> Match | None:
        return self._nearest(trigger.case_id, trigger.signature, options, is_trigger=True)

    def excuse(self, symptom: Symptom, options: Collection[str]) -> Fault | None:
        match = self.match(symptom, options)
        return match.fault if match and match.excuses else None

    def allows_unsupported(self, symptom: Symptom, options: Collection[str]) -> bool:
        names = {symptom.case_id, symptom.signature.op, *symptom.signature.detail}
        return any(names.intersection(u.cases) for u in self._unsupported if u.holds_under(options))

    def listed(self, op: str | None = None) -> list[Failure]:
        """The failures of one op or of all, whether or not they are expected here."""
        return self._by_op[op.casefold()] if op else self._failures

    def striking(self, op: str, case_id: str, options: Collection[str]) -> list[Fault]:
        """The known faults that should strike this case when it runs alone."""
        alone = self._alone(op, frozenset(options))
        return [self.faults[f.fault] for f in alone if any(_has_parameters(case_id, c) for c in f.cases)]

    def is_due(self, fault: Fault, options: Collection[str]) -> bool:
        """True if a pass of its witness means that it is fixed."""
        waivers = (f for f in self._failures if (f.fault, f.kind) == (fault.name, Status.PASS))
        is_waived = any(self._holds(waiver, options) for waiver in waivers)
        return fault in self.open_faults and fault.holds_under(options) and not is_waived

    def shown_by_cold(self, case_id: str, op: str, options: Collection[str]) -> Fault | None:
        """A fault without a witness has to show in each of its cases that runs cold."""
        for failure in self._in_force(op, options):
            fault = self.faults[failure.fault]
            needs_history = failure.kind in (Status.STATE_DEPENDENT, Status.FLAKY)
            is_steady = failure.cases.get(case_id, VARIES) != VARIES and not needs_history
            if is_steady and not fault.witness and self.is_due(fault, options):
                return fault
        return None

    def _failures_alone(self, op: str, options: Collection[str]) -> list[Failure]:
        return [f for f in self.listed(op) if Mode.CAPTURED not in f.detail and self._holds(f, options)]

    def _holds(self, failure: Failure, options: Collection[str]) -> bool:
        return failure.covers(*self._here) and failure.holds_under(options)

    def _in_force(self, op: str, options: Collection[str]) -> Iterator[Failure]:
        return (f for f in self.listed(op) if id(f) in self._heeded and self._holds(f, options))

    def _nearest(
        self, case_id: str, seen: Signature, options: Collection[str], *, is_trigger: bool
    ) -> Match | None:
        elsewhere = self._by_message[seen.detail] if seen.has_message else []
        failures = [*self.listed(seen.op), *(f for f in elsewhere if _tells_its_cause(f, elsewhere))]
        # Without its toggle a listed case fails for another reason. But a real GPU may do as its pose does.
        failures = [f for f in failures if f.holds_under(options) or f.holds_under({*options, *_POSED})]
        differences = [(f, _difference(f, case_id, seen, is_trigger=is_trigger)) for f in failures]
        matches = [(f, self._match(f, text, options)) for f, text in differences if text is not None]
        if not matches and len({failure.fault for failure in elsewhere}) == 1:
            return self._match(elsewhere[0], f"the message is listed for {elsewhere[0].op}", options)
        # A case's own entry decides how wrong it may be, and no entry of a case with fewer parameters.
        own = [match for f, match in matches if case_id in f.cases and self._holds(f, options)]
        return min(own or (match for _, match in matches), key=_doubt, default=None)

    def _match(self, failure: Failure, difference: str, options: Collection[str]) -> Match:
        if not self._holds(failure, options):
            scope = ", ".join(filter(None, [failure.target, *failure.adapter, *failure.options]))
            difference = "; ".join(filter(None, [difference, f"it is listed for {scope}"]))
        return Match(self.faults[failure.fault], difference, id(failure) in self._heeded)


def _tells_its_cause(failure: Failure, alike: Sequence[Failure]) -> bool:
    """Any other message, such as a compiler's, may have another cause in another op."""
    ops = {other.op for other in alike if other.fault == failure.fault}
    return len(ops) >= _OPS_OF_SHARED_CODE or bool(_NAMES_A_LIMIT.search(" ".join(failure.detail)))


def _doubt(match: Match) -> tuple[bool, bool, bool, int]:
    return not match.excuses, not match.is_heeded, match.differs.startswith(WORSE), len(match.differs)


def _difference(failure: Failure, case_id: str, seen: Signature, *, is_trigger: bool) -> str | None:
    """Empty for the listed failure itself, and None for one that has nothing to do with it."""
    known = replace(failure.signature(case_id), op=seen.op)
    if seen.kind in OF_A_SHADER:
        return "" if is_same(known, seen) else None
    if seen.has_message:
        if not is_same(known, seen):
            return None
        return "" if is_trigger or case_id in failure.cases else "the message is listed for other cases"
    if case_id not in failure.cases:
        is_alike = is_trigger and is_same(known, seen, one_case=False)
        return "" if is_alike and any(_has_parameters(case_id, listed) for listed in failure.cases) else None
    if not is_same(replace(known, kernels=seen.kernels, sizes=()), seen):
        return "fewer of its outputs are wrong" if seen.flaws and not is_regression(known, seen) else None
    # A trigger is a stand-in, which may have run under another toggle than its own entry is of.
    is_elsewhere = known.kernels != seen.kernels and not (is_trigger and seen.flaws)
    ran = f"it ran {', '.join(seen.kernels) or 'no kernel'}" if is_elsewhere else ""
    if is_same(replace(known, kernels=seen.kernels), seen):
        return ran
    now, then = (", ".join(f"{size:g}" for size in each.sizes) for each in (seen, known))
    return f"{ran or WORSE}: an error of {now}, where {then} is listed"


def _has_parameters(case_id: str, listed: str) -> bool:
    """True if a case is the listed one, or is of its family and has each parameter that it changes."""
    (family, _, changes), (listed_family, _, wanted) = case_id.partition(":"), listed.partition(":")
    return case_id == listed or (family == listed_family and {*wanted.split(",")} <= {*changes.split(",")})
