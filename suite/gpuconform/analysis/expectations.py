"""Matches symptoms with what is known. It runs nothing, so it applies to a stored run as to a live one."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from gpuconform.analysis.known import Failure, Fault, KnownFile, matches
from gpuconform.core.configuration import Description
from gpuconform.core.errors import BadInput
from gpuconform.core.finding import COLLISION, Signature, Symptom, Trigger
from gpuconform.core.status import Status

_WRONG_NUMBERS = (Status.MISMATCH, Status.FLAKY, Status.STATE_DEPENDENT)


class Expectations:
    def __init__(
        self, heeded: Sequence[KnownFile], others: Sequence[KnownFile], target: str, found: Description
    ) -> None:
        """`others` excuse nothing, but still name what they describe, and their witnesses still run."""
        files = [*heeded, *others]
        in_force = [file for file in heeded if file.covers(target, found)]
        self.faults = {fault.name: fault for file in reversed(files) for fault in file.fault}
        self.open_faults = [f for file in in_force for f in file.fault if f.covers(target, found)]
        """Those that this target, version and adapter should have."""
        self.is_complete = any(file.complete for file in in_force)
        self.offers = {name for file in in_force for name in file.offers}
        self._unsupported = [u for file in in_force for u in file.unsupported if u.covers(target, found)]
        self._described = _by_op(failure for file in files for failure in file.failure)
        self._excused = _by_op(f for file in in_force for f in file.failure if f.covers(target, found))
        if unknown := {failure.fault for file in files for failure in file.failure} - self.faults.keys():
            raise BadInput(f"a [[failure]] is of the fault {min(unknown)!r}, which no [[fault]] is named")

    def excuse(self, symptom: Symptom, toggles: Collection[str]) -> Fault | None:
        """The known fault that wholly explains a failure, under the toggles that are in effect."""
        return self._explanation(symptom, self._excused, toggles)

    def name(self, symptom: Symptom, toggles: Collection[str]) -> Fault | None:
        """The same among all faults, even those of other versions, so that one which returns keeps its id."""
        return self._explanation(symptom, self._described, toggles)

    def unexplained(self, symptom: Symptom, toggles: Collection[str]) -> Trigger | None:
        """The first of a drawn case's triggers that belongs to no fault."""
        return next((t for t in symptom.triggers if not self._triggered(t, self._described, toggles)), None)

    def allows_unsupported(self, symptom: Symptom, toggles: Collection[str]) -> bool:
        keys = {*symptom.signature.detail, f"{symptom.signature.op}:*"}
        return not self.is_complete or any(
            keys.intersection(entry.keys) or symptom.case_id in entry.cases
            for entry in self._unsupported
            if not set(entry.unless).intersection(toggles)
        )

    def listed(self, op: str | None = None) -> list[Failure]:
        """The failures of one op or of all, whether or not they are expected here."""
        return self._described[op.casefold()] if op else list(itertools.chain(*self._described.values()))

    def shown_by_cold(self, case_id: str, op: str, toggles: Collection[str]) -> Fault | None:
        """A fault without a witness has to show in each of its cases that runs cold."""
        for failure in _in_effect(self._excused[op.casefold()], toggles):
            fault = self.faults[failure.fault]
            needs_history = fault.garbage or failure.kind in (COLLISION, Status.STATE_DEPENDENT, Status.FLAKY)
            if not (fault.witness or fault.sporadic or needs_history) and case_id in failure.cases:
                return fault
        return None

    def _explanation(
        self, symptom: Symptom, by_op: dict[str, list[Failure]], toggles: Collection[str]
    ) -> Fault | None:
        failures, signature = _in_effect(by_op[symptom.signature.op.casefold()], toggles), symptom.signature
        if signature.kind == COLLISION:
            # Which cases fall victim depends on the order in which they run.
            return next((fault for fault, _ in self._agreeing(signature, failures)), None)
        for failure in failures:
            fault = self.faults[failure.fault]
            if symptom.case_id in failure.cases and _seen_as(fault, failure.signature) == _seen_as(
                fault, signature
            ):
                return fault
        each = [self._triggered(trigger, by_op, toggles) for trigger in symptom.triggers]
        return each[0] if each and all(each) else None

    def _triggered(
        self, trigger: Trigger, by_op: dict[str, list[Failure]], toggles: Collection[str]
    ) -> Fault | None:
        """By a listed case of its op, or by a fault's own patterns, which reach across ops."""
        signature = trigger.signature
        if signature.kind == Status.ERROR:
            # The message tells the cause. Which kernels ran before it follows from other parameters.
            signature = replace(signature, kernels=())
        for fault, listed in self._agreeing(signature, _in_effect(by_op[signature.op.casefold()], toggles)):
            if any(_holds(p, trigger.case_id) for each in listed for p in (*each.cases, *each.triggers)):
                return fault
        everywhere = _in_effect(itertools.chain(*by_op.values()), toggles)
        agreeing = (fault for fault, _ in self._agreeing(signature, everywhere))
        return next((f for f in agreeing if any(_holds(p, trigger.case_id) for p in f.triggers)), None)

    def _agreeing(
        self, signature: Signature, failures: Iterable[Failure]
    ) -> Iterator[tuple[Fault, list[Failure]]]:
        """The faults that have shown each of its kernels and details, with where they have."""
        by_fault = defaultdict(list)
        for failure in failures:
            by_fault[self.faults[failure.fault]].append(failure)
        for fault, every in by_fault.items():
            seen = _seen_as(fault, signature)
            listed = [failure for failure in every if _seen_as(fault, failure.signature).kind == seen.kind]
            shown = {part for failure in listed for part in (*failure.kernels, *failure.detail)}
            if listed and shown.issuperset((*seen.kernels, *seen.detail)):
                yield fault, listed


def _by_op(failures: Iterable[Failure]) -> dict[str, list[Failure]]:
    grouped = defaultdict(list)
    for failure in failures:
        grouped[failure.op.casefold()].append(failure)
    return grouped


def _in_effect(failures: Iterable[Failure], toggles: Collection[str]) -> list[Failure]:
    return [failure for failure in failures if not failure.needs or failure.needs in toggles]


def _seen_as(fault: Fault, signature: Signature) -> Signature:
    """What counts of a signature, once its op is known to agree and its toggle to be in effect."""
    if fault.garbage and signature.kind in _WRONG_NUMBERS and "shape" not in signature.flaws.values():
        return replace(signature, kind=Status.MISMATCH, detail=(), op="", needs="")
    return replace(signature, op="", needs="")


def _holds(pattern: str, case_id: str) -> bool:
    """Whether a case is of the pattern's family, and has each of its changes."""
    (wanted_family, wanted), (family, changes) = map(_parts, (pattern, case_id))
    return matches(family, wanted_family) and all(any(matches(c, w) for c in changes) for w in wanted)


def _parts(case_id: str) -> tuple[str, list[str]]:
    family, _, changes = case_id.partition(":")
    return family, [change for change in changes.split(",") if change]
