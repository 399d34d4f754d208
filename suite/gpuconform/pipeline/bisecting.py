"""Replays one fault on other builds of its target."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

from gpuconform.analysis import known
from gpuconform.core.errors import USER_ERRORS, BadInput, nearest, one_line
from gpuconform.core.finding import COLLISION
from gpuconform.core.settings import Settings
from gpuconform.core.status import Status
from gpuconform.core.verdict import Result
from gpuconform.execution.examiners import Examiners
from gpuconform.pipeline import stages
from gpuconform.pipeline.starting import batches_of, start_job
from gpuconform.store.files import Store
from gpuconform.store.reader import Reader
from gpuconform.targets import registry
from gpuconform.targets.target import Target

# Whatever was in memory decides among these.
_WRONG_NUMBERS = {Status.MISMATCH, Status.FLAKY, Status.STATE_DEPENDENT}


Parse = Callable[[str], Settings]
"""Reads a finding's replay command."""


@dataclass(frozen=True)
class Suspect:
    """A fault, and how to show it."""

    kind: type[Target]
    settings: Settings
    """With the steps to replay, and the toggle and options that they need."""
    kinds: Collection[str]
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
                failures = {f.kind for each in files for f in each.failure if f.fault == finding_id} - {
                    Status.PASS
                }
                replay = replace(settings, replay=fault.witness, toggles=(fault.toggle,))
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
            return Suspect(by_name[part.kind], replay, {row["kind"]}, SpecifierSet(f"==={part.version}"))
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
            return self._verdict([each.result for each in next(stages.assessed_trials(job, batch))])
        except USER_ERRORS as error:
            return None, str(error)
        finally:
            self._examiners.workers.close()

    def _verdict(self, results: list[Result]) -> tuple[bool | None, str]:
        last = [result for result in results if result.index == len(self._suspect.settings.replay) - 1]
        if bad := next(filter(self._is_the_fault, last), None):
            return True, f"{bad.status}: {bad.verdict.message}"
        # A step that did not run cannot have poisoned the last.
        in_doubt = [r for r in last if r.status.fails] + [r for r in results if not r.status.is_judged]
        if in_doubt or not last:
            return None, next((f"{r.status}: {r.verdict.message}" for r in in_doubt), "its steps did not run")
        return False, ""

    def _is_the_fault(self, result: Result) -> bool:
        kinds = set(self._suspect.kinds)
        if COLLISION in kinds:
            return result.status.fails and (
                bool(result.clash) or result.status in {*kinds, Status.STATE_DEPENDENT}
            )
        alike = kinds | _WRONG_NUMBERS if kinds & _WRONG_NUMBERS else kinds
        return result.status in alike if kinds else result.status.fails
