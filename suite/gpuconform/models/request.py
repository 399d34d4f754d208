"""What the user asks of `check`, for each of the models."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuconform.core.errors import BadInput, one_of
from gpuconform.core.poses import POSES

MAX_EXTENT = 1 << 16
MAX_INPUT_SETS = 100
MAX_TOKENS = 512
MAX_PROMPT_CHARACTERS = 1 << 14
CAPTURE = "enableGraphCapture"


@dataclass(frozen=True)
class Request:
    inputs: Sequence[Path] = ()
    dim: Sequence[str] = ()
    input_sets: int | None = None
    seed: int | None = None
    prompt: str | None = None
    generate: int | None = None
    gpu: Sequence[str] = ()
    fix: Path | None = None
    needs_capture: bool = False
    """The model will run under graph capture, so that has a say in the verdict."""
    may_be_accepted: bool = False
    """The user lists known failures, so the check goes on after a wrong output."""

    @property
    def options(self) -> list[str]:
        """Those that decide the verdict, as the command line spells them."""
        given = [("prompt", self.prompt), ("generate", self.generate), *(("gpu", name) for name in self.gpu)]
        return [
            *(f"--inputs={file}" for file in self.inputs),
            *self.of_generated_inputs,
            *(f"--{name}={value}" for name, value in given if value is not None),
            *([f"--option={CAPTURE}=1"] if self.needs_capture else []),
        ]

    @property
    def of_generated_inputs(self) -> list[str]:
        given = [("input-sets", self.input_sets), ("seed", self.seed), *(("dim", dim) for dim in self.dim)]
        return [f"--{name}={value}" for name, value in given if value is not None]

    @property
    def extents(self) -> dict[str, int]:
        extents: dict[str, int] = {}
        for text in self.dim:
            name, _, number = (part.strip() for part in text.rpartition("="))
            if not name or not number.isdecimal() or float(number) > MAX_EXTENT:
                raise BadInput(
                    f"--dim takes NAME=N, with N from 0 to the limit of {MAX_EXTENT:,}, not {text!r}"
                )
            if extents.setdefault(name, int(number)) != int(number):
                raise BadInput(f"--dim gives {name} two values")
        return extents

    @property
    def gpus(self) -> list[str]:
        """The names of the poses."""
        names = [one_of("GPU", name, [*POSES, "all"]) for name in self.gpu]
        return list(POSES if "all" in names else dict.fromkeys(names))

    def vet(self) -> None:
        if self.of_generated_inputs and self.inputs:
            raise BadInput(f"{self.of_generated_inputs[-1]} cannot apply: --inputs fixes the inputs")
        if len(self.inputs) > MAX_INPUT_SETS:
            raise BadInput(f"--inputs may be given up to {MAX_INPUT_SETS} times")
        for file in self.inputs:
            if not file.is_file():
                raise BadInput(f"--inputs {file} is not a file")
        if len(self.prompt or "") > MAX_PROMPT_CHARACTERS:
            raise BadInput(f"--prompt takes up to {MAX_PROMPT_CHARACTERS:,} characters")
        for option, count, limit in (
            ("--input-sets", self.input_sets, MAX_INPUT_SETS),
            ("--generate", self.generate, MAX_TOKENS),
        ):
            if count is not None and not 1 <= count <= limit:
                raise BadInput(f"{option} takes a number from 1 to {limit}")
        if self.fix and not self.fix.parent.is_dir():
            raise BadInput(f"--fix takes a file in a folder that exists, not {self.fix}")
