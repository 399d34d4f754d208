"""The trials of a profile that can meet a fault."""

import functools
import threading
from collections.abc import Iterator
from dataclasses import replace

from gpuconform.execution.survey import Footprint
from gpuconform.pipeline.job import Job
from gpuconform.pipeline.picking import picked
from gpuconform.pipeline.starting import batches_of
from gpuconform.planning.plan import Batch
from gpuconform_cases.case import Case


class Reach:
    """The shaders of each case of a profile, on the target as it is. Threads may share it."""

    def __init__(self, sound: Job) -> None:
        self._sound, self._lock = sound, threading.Lock()

    @functools.cached_property
    def _surveyed(self) -> list[tuple[Batch, dict[Case, Footprint]]]:
        job = self._sound
        batches = (picked(job, batch) for batch in batches_of(job))
        surveyed = [(batch, job.survey(batch.target, batch.toggle).of(batch.cases)) for batch in batches]
        job.examiners.close()
        return surveyed

    @functools.cached_property
    def sources(self) -> set[str]:
        with self._lock:
            footprints = (each for _, by_case in self._surveyed for each in by_case.values())
            return {shader.source for each in footprints for shader in each.shaders}

    def batches_with(self, text: str) -> Iterator[Batch]:
        """Each has only the trials with a case that has this text in a shader."""
        holding = {source for source in self.sources if text in source}
        for batch, by_case in self._surveyed:
            if cases := {c for c, each in by_case.items() if any(s.source in holding for s in each.shaders)}:
                yield replace(batch, trials=[trial for trial in batch.trials if trial.cases & cases])
