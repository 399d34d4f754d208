"""Reads the matrix from its TOML file. An entry stands for many jobs, and a job's shards are cells."""

import itertools
import platform
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import StrictBool, StrictInt

from gpuconform.analysis import known
from gpuconform.core.errors import BadInput, one_line
from gpuconform.core.selection import Selection
from gpuconform.core.settings import PROFILES, Settings
from gpuconform.planning.plan import Plan
from gpuconform.system import toml_files
from gpuconform.system.adapter import SUBGROUP_SIZES
from gpuconform.system.toml_files import Many, Table, Text, among
from gpuconform.targets import registry

PLATFORMS = {"Linux": "linux", "Darwin": "macos", "Windows": "windows"}
"""By the system's own name, which `runs` records."""
THIS_PLATFORM = PLATFORMS.get(platform.system())

# The most jobs that GitHub Actions takes in one matrix.
MAX_CELLS = 256


class _Entry(Table, frozen=True):
    target: Text = ""
    versions: Many[Text] = ()
    subgroup_sizes: Many[StrictInt] = ()
    platforms: Many[Annotated[Text, among("platform", PLATFORMS.values())]] = ("linux",)
    shards: StrictInt = 1
    profile: Annotated[Text, among("profile", PROFILES)] = "quick"
    ops: Many[Text] = ()
    seeded: StrictBool = True
    expectations: Many[Text] = ()
    optional: StrictBool = False


class _Matrix(_Entry, frozen=True):
    """Its own keys are defaults for its entries."""

    entry: list[_Entry] = []  # noqa: RUF012


@dataclass(frozen=True)
class MatrixJob:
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
    def selection(self) -> Selection:
        """As `runs` has it. Planning for the reference fetches nothing."""
        return Plan(Settings(ops=self.ops)).selection if self.ops else Selection()


class Cell(NamedTuple):
    job: MatrixJob
    number: int

    @property
    def name(self) -> str:
        return f"{self.job.name}-{self.number}of{self.job.shards}"

    @property
    def shard(self) -> str:
        return f"{self.number}/{self.job.shards}"


def read(path: Path) -> list[MatrixJob]:
    matrix = toml_files.read(path, _Matrix)
    try:
        return _jobs(matrix, path.absolute().parent)
    except BadInput as error:
        raise BadInput(f"{path}: {one_line(error)}") from None


def _jobs(matrix: _Matrix, folder: Path) -> list[MatrixJob]:
    if not matrix.entry:
        raise BadInput("it needs at least one table headed [[entry]]")
    jobs: list[MatrixJob] = []
    for number, entry in enumerate(matrix.entry, 1):
        try:
            for job in _expand(matrix.model_copy(update=entry.model_dump(exclude_unset=True)), folder):
                jobs.append(job)
                if sum(job.shards for job in jobs) > MAX_CELLS:
                    raise BadInput(f"it takes the matrix past {MAX_CELLS} cells")
        except BadInput as error:
            raise BadInput(f"entry {number}: {error}") from None
    _check_distinct(jobs)
    return jobs


def _expand(entry: _Entry, folder: Path) -> Iterator[MatrixJob]:
    if not entry.target or not entry.platforms or entry.shards < 1:
        raise BadInput("it needs a target, at least one platform and at least one shard")
    if entry.versions and "@" in entry.target:
        raise BadInput(f"{entry.target} names a version already, so it takes no versions")
    if not set(entry.subgroup_sizes) <= set(SUBGROUP_SIZES):
        raise BadInput(f"subgroup_sizes are among {', '.join(map(str, SUBGROUP_SIZES))}")
    names = [f"{entry.target}@{version}" for version in entry.versions] or [entry.target]
    files = tuple(folder / Path(name).expanduser() for name in entry.expectations)
    # A slip in an op or an expectations file should stop the night before it starts, not hours into it.
    if entry.ops:
        Plan(Settings(ops=entry.ops))
    for path in files:
        known.read(path)
    for name, where, size in itertools.product(names, entry.platforms, entry.subgroup_sizes or [None]):
        target = registry.resolve(name).name
        yield MatrixJob(
            target, size, where, entry.shards, entry.profile, entry.ops, files, entry.optional, entry.seeded
        )


def _check_distinct(jobs: Sequence[MatrixJob]) -> None:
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
