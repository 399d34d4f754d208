"""The user's model as a case, with the inputs that they gave or asked for."""

import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from gpuconform.app.check.generate import MAX_EXTENT, Generator
from gpuconform.core.errors import BadInput
from gpuconform.oracle.inspector import Inspector
from gpuconform.oracle.outline import MAX_TENSOR_BYTES
from gpuconform_cases.case import Array, Feeds
from gpuconform_cases.folders import FileCase, FolderCase, check_feeds

MAX_INPUT_SETS = 100

_USUAL_INPUT_SETS = 3
# Workers read a larger model from its file, and a finding's evidence is then cut out of it.
_SMALL_MODEL_BYTES = 1 << 20
_RANDOM_OPS = ("RandomNormal", "RandomUniform", "Bernoulli", "Multinomial")


@dataclass(frozen=True)
class Request:
    path: Path
    inputs: Path | None = None
    dims: Sequence[str] = ()
    input_sets: int | None = None
    seed: int | None = None

    @property
    def options(self) -> list[str]:
        """As the command line spells them."""
        given = [("inputs", self.inputs), ("input-sets", self.input_sets), ("seed", self.seed)]
        dims = [f"--dim={dim}" for dim in self.dims]
        return [f"--{name}={value}" for name, value in given if value is not None] + dims


class ModelCase(FileCase):
    """Its sets of inputs are checked, by `vet`, before anything runs."""

    def __init__(self, request: Request) -> None:
        path, self._generator = request.path, None
        if not path.exists():
            raise BadInput(f"{path} does not exist")
        if request.options and (path.is_dir() or (request.inputs and len(request.options) > 1)):
            raise BadInput(f"{request.options[-1]} cannot apply: a case folder or --inputs fixes the inputs")
        self._folder = FolderCase(path, path.name) if path.is_dir() else None
        super().__init__(self._folder.file if self._folder else path, path.name)
        if self.file.stat().st_size > _SMALL_MODEL_BYTES:
            self.path = self.file
        model = self.model()
        _check_comparable(model, self.file)
        if self._folder:
            self._sets = [self._folder.feeds(draw) for draw in range(self._folder.draws)]
        elif request.inputs:
            self._sets = [_read_arrays(request.inputs)]
            check_feeds(model, self._sets[0], request.inputs)
        else:
            count = _USUAL_INPUT_SETS if request.input_sets is None else request.input_sets
            if not 1 <= count <= MAX_INPUT_SETS:
                raise BadInput(f"--input-sets takes a number from 1 to {MAX_INPUT_SETS}")
            self._generator = Generator(model, _extents(request.dims), request.seed or 0)
            # The warm trial takes the sets in order, and so one loaded model through shapes A, B, A.
            self._sets = [self._generator.feeds(0)]
            if count * sum(x.nbytes for x in self._sets[0].values()) > MAX_TENSOR_BYTES:
                raise BadInput(f"{count} sets of such inputs pass the limit of {MAX_TENSOR_BYTES >> 30} GiB")
            self._sets += [self._generator.feeds(n, other_shape=n == 1) for n in range(1, count)]
        self.draws = self.cold_draws = len(self._sets)

    def feeds(self, draw: int) -> Feeds:
        return self._sets[draw]

    def expected(self, draw: int) -> list[Array] | None:
        return self._folder.expected(draw) if self._folder else None

    def vet(self, inspector: Inspector) -> None:
        for draw in range(self.draws):
            problem = inspector.vet(self.feeds(draw), has_outputs=self.expected(draw) is not None)
            if problem and self._generator and draw == 1:
                # Some models take only certain extents, though they name none.
                self._sets[draw] = self._generator.feeds(draw)
                problem = inspector.vet(self.feeds(draw), has_outputs=False)
            if problem:
                hint = " (the inputs were generated: see --dim and --inputs)" if self._generator else ""
                raise BadInput(f"{self.file} {problem}{hint}")


def _check_comparable(model: onnx.ModelProto, file: Path) -> None:
    for node in model.graph.node:
        if node.op_type.startswith(_RANDOM_OPS):
            raise BadInput(f"{file} has no one right result: its {node.op_type} draws random numbers")
    for value in model.graph.output:
        if value.type.WhichOneof("value") not in (None, "tensor_type"):
            raise BadInput(f"{file} cannot be judged: its output {value.name!r} is not a tensor")


def _extents(texts: Iterable[str]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for text in texts:
        name, _, number = (part.strip() for part in text.rpartition("="))
        if not name or not number.isdecimal() or float(number) > MAX_EXTENT:
            raise BadInput(f"--dim takes NAME=N, with N from 0 to the limit of {MAX_EXTENT:,}, not {text!r}")
        if extents.setdefault(name, int(number)) != int(number):
            raise BadInput(f"--dim gives {name} two values")
    return extents


def _read_arrays(path: Path) -> Feeds:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_TENSOR_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {MAX_TENSOR_BYTES >> 30} GiB")
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name], order="C") for name in arrays}
    except (
        OSError,
        ValueError,
        EOFError,
        MemoryError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise BadInput(f"{path} is not an .npz file of plain arrays: {error}") from None
