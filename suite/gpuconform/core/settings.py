"""What the user asks of a run."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

DEFAULT_STORE = "conformance-store"
PROFILES = ("quick", "full")
FEATURE_LISTS = ("enableFeatures", "disableFeatures")
JOIN = 0
"""In place of a shard's number, for the work that is left when all shards have finished."""


@dataclass(frozen=True)
class Settings:
    targets: tuple[str, ...] = ("reference",)
    baseline: str | None = None
    """One of the targets, with which the others are compared."""
    only_affected: bool = False
    """Every case is traced on the baseline and the targets, and only those that differ run."""
    ops: tuple[str, ...] = ()
    case: str | None = None
    profile: str = "quick"
    cases_folder: Path | None = None
    families: tuple[Path, ...] = ()
    shard: tuple[int, int] = (1, 1)
    jobs: int | None = None
    options: tuple[tuple[str, str], ...] = ()
    # A URL may hold credentials, and pytest's tracebacks print arguments.
    store: str = dataclasses.field(default=DEFAULT_STORE, repr=False)
    modes: tuple[str, ...] = ()
    toggles: tuple[str, ...] = ()
    replay: tuple[str, ...] = ()
    seed: int | None = None
    run_id: str | None = None
    expectations: tuple[Path, ...] = ()
    shipped_expectations: bool = True
    subgroup_size: int | None = None
    step_timeout: float = 120.0
    packing: bool = True
    """Trials share a device, each in a context of its own."""
    hunt_only: bool = False
    """Collisions are the only findings."""

    def input_files(self) -> list[Path]:
        """The user's files that a run reads, which no output may replace. A report among cases is not one."""
        of_cases = self.cases_folder.rglob("*") if self.cases_folder else ()
        return [*self.expectations, *self.families, *(file for file in of_cases if file.suffix != ".xml")]
