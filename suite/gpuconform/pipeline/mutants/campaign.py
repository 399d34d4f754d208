"""Runs a set of mutants, and stores their fates."""

import contextlib
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from tqdm import tqdm

from gpuconform.core.errors import BadInput
from gpuconform.core.settings import Settings
from gpuconform.execution.examiners import Examiners
from gpuconform.pipeline.mutants.fate import Fate
from gpuconform.pipeline.mutants.runner import MutantRunner
from gpuconform.pipeline.starting import new_run_id, start_job
from gpuconform.store.files import Store
from gpuconform.targets.mutant import Mutant
from gpuconform.targets.target import Target

_DEFAULT_JOBS = 2


def select(target: Target, patterns: Sequence[str]) -> list[Mutant]:
    """The mutants whose names match any pattern, in any letter case; or all."""
    if not (every := target.mutants()):
        raise BadInput(f"{target.name} has no mutants; try --target reference or --target ort")
    chosen: dict[str, Mutant] = {}
    for pattern in patterns or ["*"]:
        matched = {m.name: m for m in every if fnmatchcase(m.name.casefold(), pattern.strip().casefold())}
        if not matched:
            classes = ", ".join(dict.fromkeys(f"'{mutant.fault_class}-*'" for mutant in every))
            raise BadInput(f"no mutant matches {pattern!r}; try {classes}, or see --list")
        chosen |= matched
    return list(chosen.values())


def run(target: Target, mutants: Sequence[Mutant], settings: Settings) -> list[Fate]:
    """An interrupted run stores the mutants that it finished."""
    run_id, store, fates = new_run_id(), Store(settings.store), []
    origin = {
        "run_id": run_id,
        "target": target.name,
        "profile": settings.profile,
        "started_at": datetime.now(UTC),
    }
    store.create()
    runners: dict[int, MutantRunner] = {}
    stopped, opened = threading.Event(), contextlib.ExitStack()

    def fate_of(mutant: Mutant) -> Fate:
        if (thread := threading.get_ident()) not in runners:
            examiners = opened.enter_context(contextlib.closing(Examiners(settings)))
            runners[thread] = MutantRunner(start_job(settings, examiners), stopped)
        return runners[thread].fate_of(mutant)

    # Threads are enough: the work is in each runner's own processes.
    threads = ThreadPoolExecutor(settings.jobs or _DEFAULT_JOBS)
    try:
        for fate in tqdm(threads.map(fate_of, mutants), total=len(mutants), unit="mutant", disable=None):
            fates.append(fate)
            store.write("mutants", run_id, "mutants", [origin | each.row for each in fates])
    finally:
        stopped.set()
        threads.shutdown(cancel_futures=True)
        opened.close()
    return fates
