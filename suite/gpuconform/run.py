"""A run as a whole: its start, its rows in `runs` and `findings`, and how it ends."""

import functools
import json
import os
import platform
import secrets
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib import metadata

from gpuconform import hunt, rows
from gpuconform.errors import BadInput
from gpuconform.expectations import check_witnesses
from gpuconform.plan import MIXED, Batch, Plan
from gpuconform.rig import Workers
from gpuconform.runner import Identity, Report, Runner
from gpuconform.settings import Settings
from gpuconform.status import Mode, Status
from gpuconform.store.files import Row, Store
from gpuconform.targets import native
from gpuconform.targets.base import DEFAULT, Toggle
from gpuconform_cases.case import Case

JOIN = 0
"""In place of a shard's number, for the work that is left when all shards have finished."""

_SECONDS_BETWEEN_SAVES = 5


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"


class Run:
    def __init__(self, settings: Settings, cases: Sequence[Case] | None = None) -> None:
        """Checks everything that the user gave before it writes anything."""
        self._started_at, self._saved = datetime.now(UTC), time.monotonic()
        self.plan = Plan(settings, cases)
        self._is_join = settings.shard[0] == JOIN
        self.store = Store(settings.store)
        if settings.subgroup_size:
            os.environ.update(native.subgroup_environment(settings.subgroup_size))
        workers = Workers(settings.step_timeout)
        # They start up while the batches are planned.
        for target in self.plan.targets.values():
            workers.of(target, Toggle()).start()
        self.batches = [] if self._is_join else self.plan.batches()
        found = {name: workers.describe(target) for name, target in self.plan.targets.items()}
        for name, description in found.items():
            if settings.subgroup_size not in (None, description.subgroup_size):
                raise BadInput(f"--subgroup-size cannot be set for {name} on {description.adapter}")
        self.identity = Identity(settings, settings.run_id or new_run_id(), found)
        self.runner = Runner(self.plan, self.identity, workers)
        for known in self.runner.known.values():
            check_witnesses(known)
        self.totals = {name: Report(name) for name in found}
        self._batches_left = len(self.batches)
        self.finished = False
        self._claim_pieces()

    def _claim_pieces(self) -> None:
        self.store.create()
        run_id = self.identity.run_id
        for target in self.totals:
            piece = self.identity.piece(target)
            if self.store.path("runs", run_id, f"{piece}.parquet") in self.store.pieces("runs", run_id):
                raise BadInput(f"run {run_id} already has this shard of {target}; choose another --run-id")
            here = self.identity.found[target].environment
            if self._is_join and not self.store.rows("runs", run_id, target=target, environment=here):
                raise BadInput(f"no shard of {target} ran in this machine's environment, {here}")
            # An empty piece, so that the dataset opens even if no trial ever finishes.
            self.store.write("results", run_id, f"{piece}/empty", [])
        self._save()

    def default_jobs(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # Each job holds several processes, so a large machine is not filled by default.
        return max(1, min(cores, 12, len({batch.op for batch in self.batches})))

    def run_here(self) -> None:
        """Every batch in this process, and then the end of the run."""
        try:
            for batch in self.batches:
                self.record(self.runner.run(batch))
        finally:
            self.finish()

    def record(self, report: Report) -> None:
        self._batches_left -= 1
        self.add(report)

    def add(self, report: Report) -> None:
        total = self.totals[report.target]
        total.counts += report.counts
        total.unexpected += report.unexpected
        total.open_results += report.open_results
        total.findings += report.findings
        total.unexpected_passes += report.unexpected_passes
        total.saw_keys |= report.saw_keys
        total.notes += report.notes
        total.refusal = total.refusal or report.refusal
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self._save()

    def finish(self) -> None:
        try:
            settings = self.plan.settings
            if not self._batches_left and self.plan.hunts and (self._is_join or settings.shard == (1, 1)):
                self.hunt_across_ops()
            self.finished = not self._batches_left
        finally:
            self._save()
            self.runner.close()

    def hunt_across_ops(self) -> None:
        """Each batch hunts within its op. What is left needs the cold results of all, of every shard."""
        for target in self.totals:
            if suspects := hunt.suspects(self._stored_sightings(target), across_ops=True):
                self.add(self.runner.run_suspects(Batch(target, DEFAULT, MIXED), suspects))

    def _stored_sightings(self, target: str) -> Iterator[hunt.Sighting]:
        origin = self.identity.origin(target)
        cold = self.store.rows(
            "results",
            self.identity.run_id,
            ["case_id", "status", "kernels", "key_hashes", "shader_hashes"],
            target=target,
            environment=origin["environment"],
            mode=Mode.COLD.value,
        )
        sources = Counter(key for key, _ in {pair for row in cold for pair in _keys_and_sources(row)})
        find = functools.cache(self.plan.find)
        for row in cold:
            for kernel, (key, source) in zip(row["kernels"], _keys_and_sources(row), strict=True):
                if key and sources[key] > 1:
                    yield hunt.Sighting(
                        find(row["case_id"]), kernel, key, source, not Status(row["status"]).fails
                    )

    @property
    def exit_status(self) -> int:
        if any(total.unexpected for total in self.totals.values()):
            return 1
        return 0 if self.judged_every_target and self.finished else 2

    @property
    def judged_every_target(self) -> bool:
        return all(map(self.judged, self.totals.values()))

    def judged(self, total: Report) -> bool:
        """A hunt has judged nothing unless it saw a cache key."""
        return total.judged_any and (total.saw_keys or not self.plan.settings.hunt_only)

    def _save(self) -> None:
        for target, total in self.totals.items():
            total.findings = rows.merged_findings(total.findings)
            self.store.write("findings", self.identity.run_id, self.identity.piece(target), total.findings)
            self.store.write("runs", self.identity.run_id, self.identity.piece(target), [self._row(total)])
        self._saved = time.monotonic()

    def _row(self, total: Report) -> Row:
        settings, found = self.plan.settings, self.identity.found[total.target]
        versions = {name: metadata.version(name) for name in ("gpuconform", "onnx", "onnxruntime")}
        return self.identity.origin(total.target) | {
            "started_at": self._started_at,
            "seconds": (datetime.now(UTC) - self._started_at).total_seconds(),
            "finished": self.finished,
            "version": found.version,
            "versions": json.dumps(versions | dict(found.versions) | {"system": platform.system()}),
            "adapter": found.adapter,
            "driver": found.driver,
            "subgroup_size": found.subgroup_size,
            "profile": settings.profile,
            "selection": self.plan.selection,
            "seed": settings.seed,
            **{status.value: total.counts[status] for status in Status},
            "unexpected": total.unexpected,
        }


def _keys_and_sources(row: Row) -> list[tuple[str, str]]:
    return list(zip(row["key_hashes"], row["shader_hashes"], strict=True))
