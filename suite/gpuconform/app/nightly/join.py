"""Makes one run of a night's cells: the roll call, the hunt across ops and coverage."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gpuconform.app.nightly import cells, gather, roll_call
from gpuconform.app.nightly.matrix import THIS_PLATFORM, MatrixJob
from gpuconform.app.nightly.roll_call import StoredShards
from gpuconform.core.errors import USER_ERRORS, one_line
from gpuconform.core.settings import Settings
from gpuconform.core.status import Status
from gpuconform.report import coverage
from gpuconform.store.files import ORIGIN, Row, Store
from gpuconform.store.parts import Part
from gpuconform.store.scan import Scanner
from gpuconform.system.worker import WorkerDied


@dataclass
class Night:
    settings: Settings
    run_id: str
    store: Store
    jobs: Sequence[MatrixJob]
    problems: dict[MatrixJob, list[str]] = field(default_factory=dict)
    """What keeps each job from being whole."""
    notes: list[str] = field(default_factory=list)

    def stored_shards(self) -> list[StoredShards]:
        run = Scanner(self.store).read("runs", self.run_id).to_pylist()
        return [StoredShards.of(job, run) for job in self.jobs]

    def join(self) -> None:
        """It can be repeated, as when a lost cell has been run again."""
        whole, lost, stored = [], [], self._stored_results()
        for found in self.stored_shards():
            for row in found.joined:
                if not row["finished"]:
                    gather.discard(row, self.store)
            self.problems[found.job] = found.problems or list(_missing_results(found, stored))
            if not found.shards:
                lost.append(found.job)
            elif not self.problems[found.job]:
                whole.append(found)
                self._hunt(found)
        self._measure_coverage(
            [Part.of(found.shards) for found in whole if found.job.platform == THIS_PLATFORM]
        )
        history = Scanner(self.store).read("runs").to_pylist() if lost else []
        for job in lost:
            roll_call.mark_lost(self.store, job, self.settings, history)

    def _stored_results(self) -> Counter[tuple[str, ...]]:
        scanner = Scanner(self.store)
        table = scanner.read("results", self.run_id, ORIGIN).group_by(list(ORIGIN))
        self.notes += [f"{path} is unreadable: {why}" for path, why in scanner.damaged.items()]
        return Counter(
            {_origin(row): row["count_all"] for row in table.aggregate([([], "count_all")]).to_pylist()}
        )

    def _hunt(self, found: StoredShards) -> None:
        job = found.job
        if job.shards == 1 or any(row["finished"] for row in found.joined):
            return
        if job.platform != THIS_PLATFORM:
            self.notes.append(f"{job.name} had no hunt across ops, which needs a join on {job.platform}")
            return
        try:
            cells.hunt_across_ops(job, self.settings)
        except cells.Failed as failure:
            self.problems[job].append("no hunt across ops")
            self.notes.append(f"{job.name}: {failure}")

    def _measure_coverage(self, parts: Sequence[Part]) -> None:
        for target, part in {part.target: part for part in parts}.items():
            try:
                print(next(coverage.record(self.store, [part])), file=sys.stderr)
            except (*USER_ERRORS, WorkerDied) as error:
                self.notes.append(f"{target} has no coverage: {one_line(error)}")


def _origin(row: Row) -> tuple[str, ...]:
    return tuple(row[column] for column in ORIGIN)


def _missing_results(found: StoredShards, stored: Counter[tuple[str, ...]]) -> Iterator[str]:
    """A cell may have finished, and its files still not have arrived whole."""
    for shard in found.shards:
        if (have := stored[_origin(shard)]) != (counted := sum(shard[status] or 0 for status in Status)):
            yield f"shard {shard['shard']} has {have:,} of its {counted:,} results"
