"""What the user asks of `check`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuconform.core.errors import BadInput

MAX_EXTENT = 1 << 16
MAX_INPUT_SETS = 100
MAX_TOKENS = 512
CAPTURE = "enableGraphCapture"


@dataclass(frozen=True)
class Request:
    path: Path
    inputs: Sequence[Path] = ()
    dims: Sequence[str] = ()
    input_sets: int | None = None
    seed: int | None = None
    generate: int | None = None
    fix: Path | None = None
    needs_capture: bool = False
    """The model will run under graph capture, so that has a say in the verdict."""

    @property
    def options(self) -> list[str]:
        """Those that decide the verdict, as the command line spells them."""
        given = [*(f"--inputs={file}" for file in self.inputs), *self._of_generated_inputs]
        given += [] if self.generate is None else [f"--generate={self.generate}"]
        return [*given, f"--option={CAPTURE}=1"] if self.needs_capture else given

    @property
    def _of_generated_inputs(self) -> list[str]:
        given = [("input-sets", self.input_sets), ("seed", self.seed), *(("dim", dim) for dim in self.dims)]
        return [f"--{name}={value}" for name, value in given if value is not None]

    @property
    def extents(self) -> dict[str, int]:
        extents: dict[str, int] = {}
        for text in self.dims:
            name, _, number = (part.strip() for part in text.rpartition("="))
            if not name or not number.isdecimal() or float(number) > MAX_EXTENT:
                raise BadInput(
                    f"--dim takes NAME=N, with N from 0 to the limit of {MAX_EXTENT:,}, not {text!r}"
                )
            if extents.setdefault(name, int(number)) != int(number):
                raise BadInput(f"--dim gives {name} two values")
        return extents

    def vet(self) -> None:
        if not self.path.exists():
            raise BadInput(f"{self.path} does not exist")
        if self.inputs and self.path.is_dir():
            raise BadInput("--inputs cannot apply: a case folder fixes the inputs")
        if self._of_generated_inputs and (self.inputs or self.path.is_dir()):
            option = self._of_generated_inputs[-1]
            raise BadInput(f"{option} cannot apply: a case folder or --inputs fixes the inputs")
        if len(self.inputs) > MAX_INPUT_SETS:
            raise BadInput(f"--inputs may be given up to {MAX_INPUT_SETS} times")
        for option, count, limit in (
            ("--input-sets", self.input_sets, MAX_INPUT_SETS),
            ("--generate", self.generate, MAX_TOKENS),
        ):
            if count is not None and not 1 <= count <= limit:
                raise BadInput(f"{option} takes a number from 1 to {limit}")
        if self.fix and (self.fix.is_dir() or not self.fix.parent.is_dir()):
            raise BadInput(f"--fix takes a file in a folder that exists, not {self.fix}")
