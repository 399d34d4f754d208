"""Replays one fault on other builds of its target."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

from gpuconform.analysis import known
from gpuconform.core.errors import USER_ERRORS, BadInput, nearest, one_line
from gpuconform.core.finding import WORSE, Assessment, Signature
from gpuconform.core.sameness import is_same_in_another_release
from gpuconform.core.settings import Settings
from gpuconform.core.status import Status
from gpuconform.execution.examiners import Examiners
from gpuconform.pipeline import stages
from gpuconform.pipeline.starting import batches_of, start_job
from gpuconform.store.files import Store
from gpuconform.store.reader import Reader
from gpuconform.targets import registry
from gpuconform.targets.target import Target

Parse = Callable[[str], Settings]
"""Reads a finding's replay command."""


@dataclass(frozen=True)
class Suspect:
    """A fault, and how to show it."""

    kind: type[Target]
    settings: Settings
    """With the steps to replay, and the toggle and options that they need."""
    failures: Collection[Signature]
    """How it has been seen to fail."""
    versions: SpecifierSet
    """Where to look first."""


def find(finding_id: str, settings: Settings, kind: str | None, parse: Parse) -> Suspect:
    """In the store, or else among the known faults. `kind` chooses where several targets have it."""
    kinds = [each for each in registry.every_kind() if kind in (None, each.kind)]
    if stored := _stored(finding_id, settings, kinds, parse):
        return stored
    names = []
    # A fault that several kinds of target share is likeliest meant of the one whose releases run natively.
    for target in sorted(kinds, key=lambda each: each.kind not in each.spellings):
        files = list(map(known.read, [*settings.expectations, *target.expectations()]))
        for fault in (fault for each in files for fault in each.fault if fault.witness):
            names.append(fault.name)
            if fault.name == finding_id and fault.is_for(target.kind):
                listed = (f for each in files for f in each.failure if f.fault == finding_id)
                failures = [f.signature() for f in listed if f.kind != Status.PASS]
                replay = replace(settings, replay=fault.witness, toggles=(fault.toggle,), expectations=())
                replay = replace(replay, shipped_expectations=False)
                return Suspect(target, replay, failures, fault.versions)
    raise BadInput(
        f"{one_line(finding_id, 100)!r} is no finding in {Store(settings.store).name}, and no known fault "
        f"with a witness{f' of {kind}' if kind else ''}; the nearest are {nearest(finding_id, names)}"
    )


def _stored(
    finding_id: str, settings: Settings, kinds: Collection[type[Target]], parse: Parse
) -> Suspect | None:
    """Its newest sighting, if it has one."""
    reader = Reader(Store(settings.store))
    by_name = {each.kind: each for each in kinds}
    for part in reversed(reader.sightings(finding_id)):
        if part.kind in by_name:
            row = reader.findings(part)[finding_id]
            # A store may come from someone else, so it does not get to name a file of code.
            replay = replace(parse(row["replay"]), families=settings.families, baseline=None)
            # Only its entry tells a fault that has grown worse from the one that a sound build has.
            replay = replace(replay, shipped_expectations=(row["differs"] or "").startswith(WORSE))
            stored = row["signature"]
            failure = Signature.from_json(stored) if stored else Signature(row["op"], row["kind"])
            return Suspect(by_name[part.kind], replay, [failure], SpecifierSet(f"==={part.version}"))
    return None


class Prober:
    def __init__(self, suspect: Suspect) -> None:
        self._suspect, self._examiners = suspect, Examiners(suspect.settings)

    def close(self) -> None:
        self._examiners.close()

    def probe(self, target: Target) -> tuple[bool | None, str]:
        """Whether the target has the fault, or None if it cannot tell; and what was seen."""
        try:
            job = start_job(replace(self._suspect.settings, targets=(target.name,)), self._examiners)
            [batch] = batches_of(job)
            return self._verdict(next(stages.assessed_trials(job, batch)))
        except USER_ERRORS as error:
            return None, str(error)
        finally:
            self._examiners.workers.close()

    def _verdict(self, assessed: list[Assessment]) -> tuple[bool | None, str]:
        """The replay of a known fault that has grown worse heeds the list, so the listed failure is good."""
        last = [each for each in assessed if each.result.index == len(self._suspect.settings.replay) - 1]
        failed = [each for each in last if each.result.status.fails and not each.expected]
        if bad := next(filter(self._is_the_fault, failed), None):
            return True, _in_words(bad)
        # A step that did not run cannot have poisoned the last.
        in_doubt = failed + [each for each in assessed if not each.result.status.is_judged]
        if in_doubt or not last:
            return None, next(map(_in_words, in_doubt), "its steps did not run")
        return False, ""

    def _is_the_fault(self, failed: Assessment) -> bool:
        assert failed.symptom
        seen, failures = failed.symptom.signature, self._suspect.failures
        return not failures or any(is_same_in_another_release(known, seen) for known in failures)


def _in_words(assessment: Assessment) -> str:
    return f"{assessment.result.status}: {assessment.result.verdict.message}"
