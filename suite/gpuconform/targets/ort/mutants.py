"""The provider's mutants: one for each edit in `mutants.toml`."""

import contextlib
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpuconform.targets.mutant import Mutant, Planted
from gpuconform.targets.ort.planting import edited_copy


@dataclass(frozen=True)
class EditedLibrary(Mutant):
    library: Path
    witness: str
    old: str
    new: str

    @contextlib.contextmanager
    def planted(self) -> Iterator[Planted]:
        with edited_copy(self.library, self.old, self.new) as copy:
            yield Planted(f"ort@{copy}", self.witness.partition("/")[0], witness=self.witness)


def of(library: Path) -> list[EditedLibrary]:
    classes = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return [
        EditedLibrary(f"{fault_class}-{kernel}.{site}", fault_class, library, **edit)
        for fault_class, kernels in classes.items()
        for kernel, sites in kernels.items()
        for site, edit in sites.items()
    ]
