"""Reads the matrix from its TOML file. An entry stands for many jobs, and a job's shards are cells."""

import itertools
import platform
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from gpuconform import expectations, targets
from gpuconform.errors import BadInput, one_line, one_of
from gpuconform.plan import Plan
from gpuconform.settings import PROFILES, Settings
from gpuconform.targets.native import SUBGROUP_SIZES

PLATFORMS = {"Linux": "linux", "Darwin": "macos", "Windows": "windows"}
"""By the system's own name, which `runs` records."""
THIS_PLATFORM = PLATFORMS.get(platform.system())

# The most jobs that GitHub Actions takes in one matrix.
MAX_CELLS = 256
_MAX_FILE_BYTES = 1 << 20
_DEFAULTS: dict[str, Any] = {
    "target": "",
    "versions": [],
    "subgroup_sizes": [],
    "platforms": ["linux"],
    "shards": 1,
    "profile": "quick",
    "ops": [],
    "seeded": True,
    "expectations": [],
    "optional": False,
}
_KINDS = {str: "text in quotes", int: "a whole number", bool: "true or false"}


@dataclass(frozen=True)
class Job:
    """One target at one subgroup size on one platform."""

    target: str
    subgroup_size: int | None
    platform: str
    shards: int
    profile: str
    ops: tuple[str, ...]
    expectations: tuple[Path, ...]
    optional: bool
    seeded: bool

    @property
    def name(self) -> str:
        """Safe as the name of a file or an artifact."""
        size = f"-subgroup{self.subgroup_size}" if self.subgroup_size else ""
        return re.sub(r"[^A-Za-z0-9.]+", "-", f"{self.target}-{self.platform}{size}")

    @property
    def cells(self) -> list["Cell"]:
        return [Cell(self, number + 1) for number in range(self.shards)]

    def settings(self, night: Settings, shard: int) -> Settings:
        return replace(
            night,
            targets=(self.target,),
            subgroup_size=self.subgroup_size,
            shard=(shard, self.shards),
            profile=self.profile,
            ops=self.ops,
            seed=night.seed if self.seeded else None,
            expectations=self.expectations,
        )

    @property
    def selection(self) -> str:
        """As `runs` has it. Planning for the reference fetches nothing."""
        return Plan(Settings(ops=self.ops)).selection if self.ops else ""


class Cell(NamedTuple):
    job: Job
    number: int

    @property
    def name(self) -> str:
        return f"{self.job.name}-{self.number}of{self.job.shards}"

    @property
    def shard(self) -> str:
        return f"{self.number}/{self.job.shards}"


def read(path: Path) -> list[Job]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise BadInput(f"it is larger than {_MAX_FILE_BYTES >> 20} MiB")
        return _jobs(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.absolute().parent)
    except UnicodeDecodeError:
        raise BadInput(f"{path}: it is not UTF-8, which TOML requires") from None
    except (OSError, tomllib.TOMLDecodeError, BadInput) as error:
        raise BadInput(f"{path}: {one_line(error)}") from None


def _jobs(document: Mapping[str, Any], folder: Path) -> list[Job]:
    shared = _by_key(document, ["entry", *_DEFAULTS])
    entries = shared.pop("entry", None)
    if not (entries and isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise BadInput("it needs at least one table headed [[entry]]")
    defaults, jobs = _DEFAULTS | _typed(shared), list[Job]()
    for number, entry in enumerate(entries, 1):
        try:
            for job in _expand(defaults | _typed(_by_key(entry, list(_DEFAULTS))), folder):
                jobs.append(job)
                if sum(job.shards for job in jobs) > MAX_CELLS:
                    raise BadInput(f"it takes the matrix past {MAX_CELLS} cells")
        except BadInput as error:
            raise BadInput(f"entry {number}: {error}") from None
    _check_distinct(jobs)
    return jobs


def _by_key(table: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    given = {one_of("key", key.replace("-", "_"), keys): value for key, value in table.items()}
    if len(given) < len(table):
        raise BadInput("a key is given twice, in two spellings")
    return given


def _typed(table: Mapping[str, Any]) -> dict[str, Any]:
    """Where a list is due, one value will do."""
    typed = {}
    for key, value in table.items():
        is_list = isinstance(_DEFAULTS[key], list)
        kind = int if key == "subgroup_sizes" else str if is_list else type(_DEFAULTS[key])
        values = value if is_list and isinstance(value, list) else [value]
        for item in values:
            if type(item) is not kind:
                raise BadInput(f"{key} takes {_KINDS[kind]}, not {item!r}")
        values = [item.strip() if kind is str else item for item in values]
        typed[key] = list(dict.fromkeys(values)) if is_list else values[0]
    return typed


def _expand(entry: Mapping[str, Any], folder: Path) -> Iterator[Job]:
    if not entry["target"] or not entry["platforms"] or entry["shards"] < 1:
        raise BadInput("it needs a target, at least one platform and at least one shard")
    if entry["versions"] and "@" in entry["target"]:
        raise BadInput(f"{entry['target']} names a version already, so it takes no versions")
    if not set(entry["subgroup_sizes"]) <= set(SUBGROUP_SIZES):
        raise BadInput(f"subgroup_sizes are among {', '.join(map(str, SUBGROUP_SIZES))}")
    names = [f"{entry['target']}@{version}" for version in entry["versions"]] or [entry["target"]]
    platforms = [one_of("platform", name, PLATFORMS.values()) for name in entry["platforms"]]
    profile = one_of("profile", entry["profile"], PROFILES)
    known = tuple(folder / Path(name).expanduser() for name in entry["expectations"])
    # A slip in an op or an expectations file should stop the night before it starts, not hours into it.
    if ops := tuple(entry["ops"]):
        Plan(Settings(ops=ops))
    for path in known:
        expectations.read(path)
    for name, where, size in itertools.product(names, platforms, entry["subgroup_sizes"] or [None]):
        target = targets.resolve(name).name
        yield Job(
            target, size, where, entry["shards"], profile, ops, known, entry["optional"], entry["seeded"]
        )


def _check_distinct(jobs: Sequence[Job]) -> None:
    """A run has one part for each target and environment."""
    sizes = defaultdict(list)
    for job in jobs:
        sizes[job.target, job.platform].append(job.subgroup_size)
    for (target, where), given in sizes.items():
        if None in given and len(given) > 1:
            raise BadInput(f"{target} is on {where} more than once; give each entry its own subgroup_sizes")
    for name, count in Counter(job.name.casefold() for job in jobs).items():
        if count > 1:
            raise BadInput(f"{name} is in the matrix more than once")
