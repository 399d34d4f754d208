"""Shares planned batches out among processes, and weighs their trials so that progress is true."""

from collections import defaultdict
from collections.abc import Sequence

from gpuconform.core.status import Mode
from gpuconform.core.trial import Trial
from gpuconform.planning.plan import Batch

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
