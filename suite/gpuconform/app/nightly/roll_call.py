"""The roll call: which of the planned cells the store has, and a mark for the jobs that left nothing."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from gpuconform.app.nightly.matrix import PLATFORMS, Cell, MatrixJob
from gpuconform.core.settings import JOIN, Settings
from gpuconform.core.status import Status
from gpuconform.store.files import Row, Store, origin_name
from gpuconform.store.schema import RULES


@dataclass(frozen=True)
class StoredShards:
    job: MatrixJob
    shards: list[Row]
    """Its rows in `runs`, but for the join's."""
    joined: list[Row]

    @staticmethod
    def of(job: MatrixJob, run: Sequence[Row]) -> "StoredShards":
        mine = [row for row in run if is_of(job, row) and row["shard"].endswith(f"/{job.shards}")]
        return StoredShards(job, [r for r in mine if not is_join(r)], [r for r in mine if is_join(r)])

    def problem_of(self, cell: Cell) -> str:
        rows = [row for row in self.shards if row["shard"] == cell.shard]
        return "lost" if not rows else "" if all(row["finished"] for row in rows) else "unfinished"

    @property
    def problems(self) -> list[str]:
        found = [f"shard {c.shard} {problem}" for c in self.job.cells if (problem := self.problem_of(c))]
        for column in ("environment", "version", "seed", "profile", "selection"):
            if len({row[column] for row in self.shards}) > 1:
                found.append(f"its shards differ in {column}")
        if not found and not any(self.count(status) for status in Status if status.is_judged):
            found.append("nothing could be judged")
        return found

    def count(self, column: str) -> int:
        return sum(row[column] or 0 for row in self.shards + self.joined)


def is_join(row: Row) -> bool:
    return bool(row["shard"].startswith(f"{JOIN}/"))


def is_of(job: MatrixJob, row: Row) -> bool:
    system = json.loads(row["versions"] or "{}").get("system", "")
    has_size = job.subgroup_size in (None, row["subgroup_size"])
    return has_size and (row["target"], PLATFORMS.get(system)) == (job.target, job.platform)


def mark_lost(store: Store, job: MatrixJob, night: Settings, history: Sequence[Row]) -> None:
    """A row with no results, in the environment that the job last had, so that its series shows the gap."""
    earlier = [row for row in history if is_of(job, row)]
    last = max(earlier, key=lambda row: row["started_at"]) if earlier else _never_seen(job)
    tonight = [row["started_at"] for row in history if row["run_id"] == night.run_id]
    row = last | {
        "run_id": night.run_id,
        "shard": f"{JOIN}/{job.shards}",
        "started_at": min(tonight, default=datetime.now(UTC)),
        "seconds": 0.0,
        "finished": False,
        "versions": _system_only(job),
        "profile": job.profile,
        "selection": str(job.selection),
        "selected": job.selection.to_json(),
        "rules": RULES,
        "seed": job.settings(night, JOIN).seed,
        **dict.fromkeys([*map(str, Status), "unexpected"], 0),
    }
    store.write("runs", str(night.run_id), origin_name(row), [row])


def _never_seen(job: MatrixJob) -> Row:
    adapter = f"unknown ({job.platform})"
    return {
        "target": job.target,
        "environment": f"{adapter} | subgroup {job.subgroup_size or 'unknown'}",
        "version": job.target.partition("@")[2],
        "adapter": adapter,
        "driver": "",
        "subgroup_size": job.subgroup_size,
    }


def _system_only(job: MatrixJob) -> str:
    return json.dumps({"system": next(name for name, ours in PLATFORMS.items() if ours == job.platform)})
