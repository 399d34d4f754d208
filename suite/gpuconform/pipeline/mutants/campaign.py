"""Runs a set of mutants, and stores their fates."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from tqdm import tqdm

from gpuconform.core.errors import BadInput
from gpuconform.core.settings import Settings
from gpuconform.execution.examiners import Examiners
from gpuconform.pipeline.job import Job
from gpuconform.pipeline.mutants.fate import Fate
from gpuconform.pipeline.mutants.reach import Reach
from gpuconform.pipeline.mutants.runner import MutantRunner
from gpuconform.pipeline.starting import new_run_id, start_job
from gpuconform.store.files import Store
from gpuconform.targets.mutant import Mutant
from gpuconform.targets.target import Target

_DEFAULT_JOBS = 2


def select(target: Target, patterns: Sequence[str], seed: int) -> list[Mutant]:
    """The mutants whose names match any pattern, in any letter case; or all."""
    if not (every := target.mutants(seed)):
        raise BadInput(f"{target.name} has no mutants; try --target reference or --target ort")
    chosen: dict[str, Mutant] = {}
    for pattern in patterns or ["*"]:
        matched = {m.name: m for m in every if fnmatchcase(m.name.casefold(), pattern.strip().casefold())}
        if not matched:
            classes = ", ".join(dict.fromkeys(f"'{mutant.fault_class}-*'" for mutant in every))
            raise BadInput(f"no mutant matches {pattern!r}; try {classes}, or see --list")
        chosen |= matched
    return list(chosen.values())


def share(mutants: Sequence[Mutant], shard: int, shards: int, *, by_class: bool) -> list[Mutant]:
    """`by_class` keeps each class in one shard, so that its score is that of the whole class."""
    groups = defaultdict(list)
    for mutant in mutants:
        groups[mutant.fault_class if by_class else mutant.name].append(mutant)
    shares: list[list[Mutant]] = [[] for _ in range(shards)]
    for group in sorted(groups.values(), key=len, reverse=True):
        min(shares, key=len).extend(group)
    return shares[shard - 1]


def run(mutants: Sequence[Mutant], settings: Settings, profiles: Sequence[str]) -> list[Fate]:
    """Each profile is stored as a run of its own. An interrupted one keeps the mutants that it finished."""
    store, run_ids = Store(settings.store), {profile: new_run_id() for profile in profiles}
    origin = {"target": settings.targets[0], "started_at": datetime.now(UTC)}
    runners: dict[int, MutantRunner] = {}
    fates: list[Fate] = []
    stopped = threading.Event()
    with contextlib.ExitStack() as opened:

        def sound_job(profile: str) -> Job:
            examiners = opened.enter_context(contextlib.closing(Examiners(settings)))
            return start_job(replace(settings, profile=profile), examiners)

        def fates_of(mutant: Mutant) -> list[Fate]:
            if (thread := threading.get_ident()) not in runners:
                runners[thread] = MutantRunner(sound_job(profiles[-1]), reach, stopped)
            return runners[thread].fates_of(mutant)

        reach = {profile: Reach(sound_job(profile)) for profile in profiles}
        store.create()
        # Threads are enough: the work is in each runner's own processes.
        threads = ThreadPoolExecutor(settings.jobs or _DEFAULT_JOBS)
        try:
            for own in tqdm(threads.map(fates_of, mutants), total=len(mutants), unit="mutant", disable=None):
                fates += own
                for profile, run_id in run_ids.items():
                    rows = [
                        origin | {"run_id": run_id} | fate.row for fate in fates if fate.profile == profile
                    ]
                    store.write("mutants", run_id, "mutants", rows)
        finally:
            stopped.set()
            threads.shutdown(cancel_futures=True)
    return fates
