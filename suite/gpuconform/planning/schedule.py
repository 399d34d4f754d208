"""Shares planned batches out among processes, and weighs their trials so that progress is true."""

import io
import pickle
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from gpuconform.core.status import Mode
from gpuconform.core.trial import Trial
from gpuconform.planning.plan import Batch
from gpuconform_cases.case import Case

# In units of a small step on shaders that are compiled already. A cold one compiles, and asks the oracle.
_COLD_STEP = 4
_ELEMENTS_LIKE_A_STEP = 1 << 15


def work_of(trial: Trial) -> int:
    each = _COLD_STEP if trial.mode is Mode.COLD else 1
    return sum(each + case.elements // _ELEMENTS_LIKE_A_STEP for step in trial.steps for case in step.cases)


def work_in(batches: Sequence[Batch]) -> int:
    return sum(work_of(trial) for batch in batches for trial in batch.trials)


def in_order_for(jobs: int, batches: Sequence[Batch]) -> list[Batch]:
    """xdist gives each job one stretch of the list, and a job that runs out takes from the end of another's.

    So each stretch starts with the longest ops. An op's batches stay together, since they share cold results.
    """
    by_op = defaultdict(list)
    for batch in batches:
        by_op[batch.op, batch.real_size].append(batch)
    longest_first = sorted(by_op.values(), key=work_in, reverse=True)
    return [batch for job in range(jobs) for of_an_op in longest_first[job::jobs] for batch in of_an_op]


class Parcel:
    """A batch on its way to another process. Its cases travel by id, and are built only where it runs."""

    def __init__(self, batch: Batch) -> None:
        self._batch, file = replace(batch, trials=()), io.BytesIO()
        _CasesById(file).dump(batch.trials)
        self._trials = file.getvalue()

    def __str__(self) -> str:
        return str(self._batch)

    def opened(self, find: Callable[[str], Case]) -> Batch:
        class CasesFound(pickle.Unpickler):
            persistent_load = staticmethod(find)

        return replace(self._batch, trials=CasesFound(io.BytesIO(self._trials)).load())


class _CasesById(pickle.Pickler):
    def persistent_id(self, obj: object) -> str | None:
        return obj.id if isinstance(obj, Case) else None
