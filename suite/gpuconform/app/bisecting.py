"""Replays one fault on other builds of its target."""

import argparse
import os
import shlex
from collections.abc import Collection
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

from gpuconform.analysis import known
from gpuconform.app.options import add_options, settings_from
from gpuconform.core.configuration import DEFAULT
from gpuconform.core.errors import USER_ERRORS, BadInput, nearest, one_line
from gpuconform.core.finding import COLLISION
from gpuconform.core.settings import Settings
from gpuconform.core.status import Status
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result
from gpuconform.execution import canary
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.executor import Executor
from gpuconform.execution.workers import Workers
from gpuconform.oracle.client import Oracle
from gpuconform.planning import sources, toggling
from gpuconform.store.files import Store
from gpuconform.store.reader import Reader
from gpuconform.system import adapter
from gpuconform.targets import registry
from gpuconform.targets.target import Target

# Whatever was in memory decides among these.
_WRONG_NUMBERS = {Status.MISMATCH, Status.FLAKY, Status.STATE_DEPENDENT}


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


def find(finding_id: str, settings: Settings, kind: str | None) -> Suspect:
    """In the store, or else among the known faults. `kind` chooses where several targets have it."""
    kinds = [each for each in registry.every_kind() if kind in (None, each.kind)]
    if stored := _stored(finding_id, settings, kinds):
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


def _stored(finding_id: str, settings: Settings, kinds: Collection[type[Target]]) -> Suspect | None:
    """Its newest sighting, if it has one."""
    reader = Reader(Store(settings.store))
    by_name = {each.kind: each for each in kinds}
    for part in reversed(reader.sightings(finding_id)):
        if part.kind in by_name:
            row = reader.findings(part)[finding_id]
            # A store may come from someone else, so it does not get to name a file of code.
            replay = replace(_settings_of(row["replay"]), families=settings.families)
            return Suspect(by_name[part.kind], replay, {row["kind"]}, SpecifierSet(f"==={part.version}"))
    return None


def _settings_of(command: str) -> Settings:
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    add_options(parser.add_argument)
    settings = settings_from(parser.parse_known_args(shlex.split(command)[2:])[0])
    if not settings.replay:
        raise BadInput(f"this finding has no steps to replay elsewhere; run `{command}` on each target")
    return settings


class Prober:
    def __init__(self, suspect: Suspect) -> None:
        self._suspect, settings = suspect, suspect.settings
        find_case = sources.named_in(settings).find
        self._trial = Trial.of(*(Step.parse(text, find_case) for text in settings.replay))
        self._oracle = Oracle(Settings.step_timeout)

    def close(self) -> None:
        self._oracle.close()

    def shows(self, target: Target) -> bool | None:
        """It also prints what it saw."""
        workers = Workers(self._suspect.settings.step_timeout)
        try:
            is_bad, seen = self._verdict(self._results(target, workers))
        except USER_ERRORS as error:
            is_bad, seen = None, str(error)
        finally:
            workers.close()
        word = {True: "bad", False: "good", None: "skipped"}[is_bad]
        print(f"{target.name}: {word}{f' ({one_line(seen, 200)})' if seen else ''}", flush=True)
        return is_bad

    def _results(self, target: Target, workers: Workers) -> list[Result]:
        settings = self._suspect.settings
        if settings.subgroup_size:
            os.environ.update(adapter.subgroup_variables(settings.subgroup_size))
        name = next(iter(settings.toggles), DEFAULT)
        toggle = toggling.toggles_of(target, dict(settings.options)).get(name)
        if toggle is None or not toggle.needs <= workers.ask(target, "describe").capabilities:
            raise BadInput(f"it does not offer {toggle.name if toggle else name}")
        executor = Executor(workers, target, toggle)
        results = Examiner(executor, self._oracle).results(self._trial)
        if any(result.status.fails for result in results):
            canary.check(executor)
        return results

    def _verdict(self, results: list[Result]) -> tuple[bool | None, str]:
        last = [result for result in results if result.index == len(self._trial.steps) - 1]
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
