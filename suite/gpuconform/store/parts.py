"""A part of a run: one target in one environment, with its shards joined."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from gpuconform.core.selection import Selection
from gpuconform.core.settings import PROFILES
from gpuconform.core.status import Status
from gpuconform.store.files import Row, origin_name

_SAME_IN_ALL_SHARDS = (
    "run_id",
    "target",
    "environment",
    "version",
    "adapter",
    "subgroup_size",
    "profile",
    "seed",
    "baseline",
)


@dataclass(frozen=True, eq=False)
class Part:
    run_id: str
    target: str
    environment: str
    version: str
    build: str
    """The hash of a local build's library. It is empty for a release, and in an older store."""
    adapter: str
    subgroup_size: int | None
    profile: str
    seed: int | None
    selection: Selection
    rules: int
    """The edition of the rules that gave its statuses and the ids of its findings."""
    heeds_expectations: bool
    """False under `--no-expectations`, where even a listed failure is unexpected."""
    baseline: str | None
    """The target that `--baseline` named, which has a part in the same run."""
    started_at: datetime
    seconds: float
    """Of all its shards together."""
    counts: Counter[Status]
    unexpected: int
    folders: tuple[str, ...]
    """Those in `results` that hold its shards."""
    lost_shards: tuple[str, ...]
    finished: bool
    """Whether every shard that started came to its end."""

    @staticmethod
    def of(shards: Sequence[Row]) -> "Part":
        seen = {row["shard"] for row in shards}
        planned = min(int(shard.partition("/")[2]) for shard in seen)
        counts = Counter({status: sum(row[status] or 0 for row in shards) for status in Status})
        unexpected = sum(row["unexpected"] for row in shards)
        heeds = shards[0]["expectations"]
        return Part(
            **{column: shards[0][column] for column in _SAME_IN_ALL_SHARDS},
            build=shards[0]["build"] or "",
            selection=Selection.from_json(shards[0]["selected"]),
            # An older store does not say, but a failure that was expected shows it.
            heeds_expectations=_failures(counts) > unexpected if heeds is None else heeds,
            rules=min(row["rules"] or 1 for row in shards),
            started_at=min(row["started_at"] for row in shards),
            seconds=sum(row["seconds"] for row in shards),
            counts=counts,
            unexpected=unexpected,
            folders=tuple(map(origin_name, shards)),
            lost_shards=tuple(s for n in range(planned) if (s := f"{n + 1}/{planned}") not in seen),
            finished=all(row["finished"] for row in shards),
        )

    @property
    def kind(self) -> str:
        return self.target.partition("@")[0]

    @property
    def is_local_build(self) -> bool:
        """Without a hash, the path in the target's name tells."""
        return bool(self.build) or "/" in self.target or "\\" in self.target

    @property
    def edition(self) -> str:
        """The release's version, or the build. A local build is never known by the version that it claims."""
        if not self.is_local_build:
            return self.version
        return f"build {self.build[:8]}" if self.build else f"build of {self.started_at:%Y-%m-%d %H:%M:%S}"

    @property
    def name(self) -> str:
        """The target, with its edition if its name does not tell that."""
        return self.target if self.target.endswith(self.edition) else f"{self.target} ({self.edition})"

    @property
    def device(self) -> tuple[str, int | None]:
        """The environment without the driver's version, so that it outlasts an upgrade."""
        return self.adapter, self.subgroup_size

    @property
    def origin(self) -> Row:
        """The columns that pick out its rows in any dataset."""
        return {"run_id": self.run_id, "target": self.target, "environment": self.environment}

    @functools.cached_property
    def scope(self) -> str:
        """What was asked for. Parts with the same scope are comparable."""
        return "; ".join(filter(None, [self.profile, str(self.selection)]))

    @property
    def description(self) -> str:
        """What kind of run it was, for people."""
        if self.model:
            return " ".join(["check", self.model, *self.selection.option])
        if self.selection.replay:
            return f"replay of {self.selection.replay[-1]}"
        if self.profile not in PROFILES:
            return f"{self.profile} with seed {self.seed}"
        return "; ".join(filter(None, [f"{self.profile} profile", str(self.selection)]))

    @property
    def series(self) -> tuple[str, str, str]:
        """What it has in common with the same part of any other night."""
        return self.target, self.environment, self.scope

    @property
    def model(self) -> str:
        """The name of the user's model or folder, if this is a run of `check`."""
        selection = self.selection
        # Earlier releases checked one model, and named it as the run's only case.
        return selection.cases if selection.models or selection.case == selection.cases else ""

    @property
    def failures(self) -> int:
        return _failures(self.counts)

    @functools.cached_property
    def judged_any(self) -> bool:
        return any(status.is_judged for status in +self.counts)

    @functools.cached_property
    def gaps(self) -> str:
        """Empty if all that was planned ran."""
        lost = [f"lost shard {', '.join(self.lost_shards)}"] if self.lost_shards else []
        return "; ".join(lost if self.finished else [*lost, "unfinished"])

    @property
    def is_whole(self) -> bool:
        """True if all that was planned ran, and some of it could be judged."""
        return self.judged_any and not self.gaps


def _failures(counts: Counter[Status]) -> int:
    return sum(count for status, count in counts.items() if status.fails)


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


def baselines(part: Part, candidates: Iterable[Part]) -> list[Part]:
    """The whole, earlier and comparable ones among them: those most like it first, and then the newest."""
    earlier = (
        other
        for other in candidates
        if other.started_at < part.started_at
        and other.run_id != part.run_id
        and other.scope == part.scope
        and other.is_whole
    )
    return sorted(earlier, key=lambda other: (likeness(other, part), other.started_at), reverse=True)


def previous(part: Part, parts: Iterable[Part]) -> Part | None:
    """The last whole comparable part of the same target."""
    return next(iter(baselines(part, (p for p in parts if p.target == part.target))), None)


def baseline_of(part: Part, run: Iterable[Part]) -> Part | None:
    """The part of its own run that `--baseline` compared it with."""
    return next((other for other in run if other.target == part.baseline != part.target), None)


def version_order(version: str) -> list[tuple[int, str]]:
    """A sort key that puts 1.9 before 1.10, and takes any text."""
    return [(int(word), "") if word.isdecimal() else (-1, word) for word in re.findall(r"\d+|\D+", version)]
