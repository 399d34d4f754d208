"""A part of a run: one target in one environment, with its shards joined."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from gpuconform.core.selection import Selection
from gpuconform.core.status import Status
from gpuconform.store.files import Row

_SAME_IN_ALL_SHARDS = (
    "run_id",
    "target",
    "environment",
    "version",
    "adapter",
    "subgroup_size",
    "profile",
)


@dataclass(frozen=True, eq=False)
class Part:
    run_id: str
    target: str
    environment: str
    version: str
    adapter: str
    subgroup_size: int | None
    profile: str
    selection: Selection
    rules: int
    started_at: datetime
    seconds: float
    """Of all its shards together."""
    counts: Counter[Status]
    unexpected: int
    lost_shards: tuple[str, ...]
    finished: bool
    """Whether every shard that started came to its end."""

    @staticmethod
    def of(shards: Sequence[Row]) -> "Part":
        seen = {row["shard"] for row in shards}
        planned = min(int(shard.partition("/")[2]) for shard in seen)
        return Part(
            **{column: shards[0][column] for column in _SAME_IN_ALL_SHARDS},
            selection=Selection.from_json(shards[0]["selected"]),
            rules=min(row["rules"] or 1 for row in shards),
            started_at=min(row["started_at"] for row in shards),
            seconds=sum(row["seconds"] for row in shards),
            counts=Counter({status: sum(row[status] or 0 for row in shards) for status in Status}),
            unexpected=sum(row["unexpected"] for row in shards),
            lost_shards=tuple(s for n in range(planned) if (s := f"{n + 1}/{planned}") not in seen),
            finished=all(row["finished"] for row in shards),
        )

    @property
    def kind(self) -> str:
        return self.target.partition("@")[0]

    @property
    def origin(self) -> Row:
        """The columns that pick out its rows in any dataset."""
        return {"run_id": self.run_id, "target": self.target, "environment": self.environment}

    @property
    def scope(self) -> str:
        """What was asked for. Parts with the same scope are comparable."""
        return "; ".join(filter(None, [self.profile, str(self.selection)]))

    @property
    def series(self) -> tuple[str, str, str]:
        """What it has in common with the same part of any other night."""
        return self.target, self.environment, self.scope

    @property
    def failures(self) -> int:
        return sum(count for status, count in self.counts.items() if status.fails)

    @property
    def gaps(self) -> str:
        """Empty if all that was planned ran."""
        lost = [f"lost shard {', '.join(self.lost_shards)}"] if self.lost_shards else []
        return "; ".join(lost if self.finished else [*lost, "unfinished"])


def join_shards(rows: Iterable[Row]) -> list[Part]:
    """Oldest first."""
    shards = defaultdict(list)
    for row in rows:
        shards[row["run_id"], row["target"], row["environment"]].append(row)
    return sorted(map(Part.of, shards.values()), key=lambda part: (part.started_at, part.target))


def likeness(a: Part, b: Part) -> tuple[bool, ...]:
    """Greater for a pair whose differences say more about the target and less about the set-up."""
    return (
        a.target == b.target,
        a.kind == b.kind,
        a.environment == b.environment,
        a.subgroup_size == b.subgroup_size,
        a.adapter == b.adapter,
    )


def previous(part: Part, parts: Iterable[Part]) -> Part | None:
    """The newest of the earlier comparable parts that are most like it, and a whole one if there is any."""
    earlier = (
        other
        for other in parts
        if other.started_at < part.started_at
        and other.run_id != part.run_id
        and (other.kind, other.scope) == (part.kind, part.scope)
    )
    return max(earlier, key=lambda o: (likeness(o, part), not o.gaps, o.started_at), default=None)
