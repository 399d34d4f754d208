"""A run as a whole: its rows in `runs` and `findings`, and how it ends."""

import functools
import json
import platform
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib import metadata

from gpuconform.analysis import hunt
from gpuconform.core.configuration import DEFAULT
from gpuconform.core.errors import BadInput
from gpuconform.core.settings import JOIN
from gpuconform.core.status import Mode, Status
from gpuconform.core.tally import Tally
from gpuconform.pipeline import affected, stages
from gpuconform.pipeline.job import Job
from gpuconform.planning.plan import MIXED, Batch
from gpuconform.report import terminal
from gpuconform.store.files import Row, Store, origin_name
from gpuconform.store.merging import merged_findings
from gpuconform.store.scan import Scanner
from gpuconform.store.schema import RULES
from gpuconform.targets import registry

_SECONDS_BETWEEN_SAVES = 5


class Run:
    def __init__(
        self, job: Job, store: Store, batches: list[Batch], started_at: datetime, unstarted: dict[str, str]
    ) -> None:
        self.job, self.plan, self.identity = job, job.plan, job.identity
        self.store, self.batches = store, batches
        self.totals = {name: Tally(name) for name in job.plan.targets}
        self.finished = False
        self.unstarted = unstarted
        """Why each target that is left out could not start."""
        self._batches_left = len(batches)
        self._started_at, self._saved = started_at, time.monotonic()

    def claim(self) -> None:
        self.store.create()
        run_id = self.identity.run_id
        earlier = Scanner(self.store).rows("runs", run_id)
        for origin in map(self.identity.origin, self.totals):
            target, here = origin["target"], origin["environment"]
            shards = [
                row["shard"] for row in earlier if (row["target"], row["environment"]) == (target, here)
            ]
            if origin["shard"] in shards:
                raise BadInput(f"run {run_id} already has this shard of {target}; choose another --run-id")
            if self.plan.settings.shard[0] == JOIN and not shards:
                raise BadInput(f"no shard of {target} ran in this machine's environment, {here}")
        self._save()

    def run_here(self) -> None:
        """Every batch in this process, and then the end of the run."""
        try:
            for batch in self.batches:
                self.record(stages.run_batch(self.job, batch))
        finally:
            self.finish()

    def record(self, tally: Tally) -> None:
        """The end of a batch."""
        self._batches_left -= 1
        self.add(tally)

    def add(self, tally: Tally) -> None:
        """A part of a batch."""
        self.totals[tally.target].add(tally)
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self._save()

    def finish(self) -> None:
        try:
            has_all_shards = self.plan.settings.shard[0] == JOIN or self.plan.settings.shard == (1, 1)
            if not self._batches_left and not self.gave_up and self.plan.hunts and has_all_shards:
                self._hunt_across_ops()
            self.finished = not self._batches_left and not self.gave_up
        finally:
            self._save()
            self.job.close()

    def record_changed_kernels(self, target: str) -> list[Row]:
        origin, kernels = self.identity.origin(target), sorted(self.totals[target].traces.kernels.items())
        rows = [origin | row | {"case_ids": sorted(row["case_ids"])} for _, row in kernels]
        self.store.write("kernel_changes", self.identity.run_id, origin_name(origin), rows)
        return rows

    def _hunt_across_ops(self) -> None:
        """Each batch hunts within its op. What is left needs the cold results of all, of every shard."""
        for target, total in self.totals.items():
            self.job.writers[target].flush()
            across_ops = hunt.Hunt(self._sightings(target), across_ops=True)
            total.add(stages.run_batch(self.job, Batch(target, DEFAULT, MIXED), across_ops))

    def _sightings(self, target: str) -> Iterator[hunt.Sighting]:
        cold = Scanner(self.store).rows(
            "results",
            self.identity.run_id,
            ["case_id", "status", "kernels", "key_hashes", "shader_hashes"],
            target=target,
            environment=self.identity.found[target].environment,
            mode=Mode.COLD.value,
        )
        traced = self.totals[target].traces.keyed.items()
        is_right = {(case_id, *shader): True for (_, *shader), case_id in traced}
        for row in cold:
            for shader in zip(row["kernels"], row["key_hashes"], row["shader_hashes"], strict=True):
                is_right[row["case_id"], *shader] = not Status(row["status"]).fails
        sources = Counter(key for key, _ in {(key, source) for _, _, key, source in is_right})
        find = functools.cache(self.plan.source.find)
        for (case_id, kernel, key, source), right in is_right.items():
            if key and sources[key] > 1:
                yield hunt.Sighting(find(case_id), kernel, key, source, right)

    @property
    def gave_up(self) -> bool:
        return any(total.gave_up for total in self.totals.values())

    @property
    def exit_status(self) -> int:
        if any(total.unexpected for total in self.totals.values()):
            return 1
        return 0 if self.judged_every_target and self.finished else 2

    @property
    def judged_every_target(self) -> bool:
        """Where traces decide what runs, there may rightly be nothing to judge."""
        judged = affected.traces_decide(self.job) or all(total.judged_any for total in self.totals.values())
        return judged and not self.unstarted

    def summary(self, *, detailed: bool = False) -> Iterator[str]:
        for target, total in self.totals.items():
            yield from terminal.summarize(total, self.identity.found[target], detailed=detailed)
        yield from terminal.describe_unstarted(self.unstarted)
        yield f"run {self.identity.run_id} in {self.store.name}{'' if self.finished else ' (unfinished)'}"

    def _save(self) -> None:
        for target, total in self.totals.items():
            total.findings = list(merged_findings(total.findings).values())
            piece = origin_name(self.identity.origin(target))
            self.store.write("findings", self.identity.run_id, piece, total.findings)
            self.store.write("runs", self.identity.run_id, piece, [self._row(total)])
        self._saved = time.monotonic()

    def _row(self, total: Tally) -> Row:
        settings, found = self.plan.settings, self.identity.found[total.target]
        versions = {name: metadata.version(name) for name in ("gpuconform", "onnx", "onnxruntime")}
        return self.identity.origin(total.target) | {
            "started_at": self._started_at,
            "seconds": (datetime.now(UTC) - self._started_at).total_seconds(),
            "finished": self.finished,
            "version": found.version,
            "build": found.build,
            "versions": json.dumps(versions | dict(found.versions) | {"system": platform.system()}),
            "adapter": found.adapter,
            "driver": found.driver,
            "subgroup_size": found.subgroup_size,
            "profile": settings.profile,
            "selection": str(self.plan.selection),
            "selected": self.plan.selection.to_json(),
            "seed": settings.seed,
            "rules": RULES,
            "expectations": settings.shipped_expectations,
            "baseline": settings.baseline and registry.resolve(settings.baseline).name,
            **{status.value: total.counts[status] for status in Status},
            "unexpected": total.unexpected,
        }
