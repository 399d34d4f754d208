"""Runs a set of mutants, and stores their fates."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from tqdm import tqdm

from gpuconform.app.mutants.search import Surveys
from gpuconform.app.mutants.trying import Fate, Trier
from gpuconform.core.errors import BadInput
from gpuconform.pipeline.ledger import new_run_id
from gpuconform.store.files import Row, Store
from gpuconform_ref.faults import all_faults
from gpuconform_ref.faults.base import Fault, Kind


def select(patterns: Sequence[str]) -> list[Fault]:
    """The faults whose names match any pattern, in any letter case; or all."""
    chosen: dict[str, Fault] = {}
    for pattern in patterns or ["*"]:
        folded = pattern.strip().casefold()
        matched = {
            name: fault for name, fault in all_faults().items() if fnmatchcase(name.casefold(), folded)
        }
        if not matched:
            classes = ", ".join(f"'{kind}-*'" for kind in Kind)
            raise BadInput(f"no mutant matches {pattern!r}; try {classes}, or see --list")
        chosen |= matched
    return list(chosen.values())


def run(faults: Sequence[Fault], store: Store, jobs: int) -> list[Fate]:
    """An interrupted run stores the mutants that it finished."""
    started_at = datetime.now(UTC)
    run_id = new_run_id()
    store.create()
    surveys, fates = Surveys(), []
    triers: dict[int, Trier] = {}

    def fate_of(fault: Fault) -> Fate:
        return triers.setdefault(threading.get_ident(), Trier(surveys)).fate_of(fault)

    # Threads are enough: the work is in each trier's own processes.
    threads = ThreadPoolExecutor(jobs)
    try:
        for fate in tqdm(threads.map(fate_of, faults), total=len(faults), unit="mutant", disable=None):
            fates.append(fate)
    finally:
        origin = {"run_id": run_id, "started_at": started_at}
        store.write("mutants", run_id, "mutants", [origin | _row(fate) for fate in fates])
        threads.shutdown(cancel_futures=True)
        for trier in triers.values():
            trier.close()
    return fates


def _row(fate: Fate) -> Row:
    return {
        "mutant": fate.fault.name,
        "fault_class": fate.fault.kind.value,
        "caught": bool(fate.caught_by) if fate.is_scored else None,
        "caught_by": fate.caught_by,
        "case_id": fate.case_id,
        "caught_by_node_tests": fate.caught_by_node_tests if fate.is_scored else None,
        "explanation": fate.explanation,
        "seconds": fate.seconds,
    }
