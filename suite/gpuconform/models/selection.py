"""Finds the models that the user's paths name, and which of the options apply to each."""

import functools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path

import onnx

from gpuconform.core.errors import USER_ERRORS, BadInput
from gpuconform.models import configs, preparing, roles
from gpuconform.models.decoder import recognise
from gpuconform.models.media import is_image
from gpuconform.models.request import Request
from gpuconform_cases.folders import FolderCase, as_id, is_case_folder

MAX_MODELS = 100


@dataclass(frozen=True, eq=False)
class ModelFile:
    path: Path
    """The file, or its case folder."""
    name: str
    outline: onnx.ModelProto
    files: list[Path]
    """Its own, and then those of its weights."""
    folder: FolderCase | None = None

    @staticmethod
    def at(path: Path, name: str) -> "ModelFile":
        folder = FolderCase(path, name) if path.is_dir() else None
        return ModelFile(path, name, *preparing.read_with_files(folder.file if folder else path), folder)

    @property
    def file(self) -> Path:
        return self.files[0]

    @functools.cached_property
    def variant(self) -> str:
        return preparing.variant_of(self.outline)

    @property
    def nbytes(self) -> int:
        return sum(file.stat().st_size for file in self.files)

    @functools.cached_property
    def interface(self) -> tuple[frozenset[str], str]:
        """The variants of one model share this."""
        return frozenset(roles.declared_shapes(self.outline)), roles.main_output(self.outline)


@dataclass(frozen=True)
class Selection:
    name: str
    models: list[ModelFile]
    """An encoder comes before its decoder."""
    unreadable: dict[str, str]
    """The reason, by name."""

    def input_files(self, request: Request) -> Iterator[Path]:
        yield from request.inputs
        for model in self.models:
            yield from (*model.files, *configs.files_of(model.file))
            yield from model.path.rglob("*.pb") if model.folder else ()

    def f32_of(self, model: ModelFile) -> ModelFile | None:
        """The model that this one is a variant of. For an f32 model, that is itself."""
        alike = [m for m in self.models if m.variant == "f32" and m.interface == model.interface]
        return max(
            alike, key=lambda other: SequenceMatcher(None, other.name, model.name).ratio(), default=None
        )

    def encoder_of(self, model: ModelFile) -> ModelFile | None:
        """The encoder that feeds this decoder: the one of the same variant, if there is one."""
        if model.folder or roles.ENCODER_STATES not in roles.declared_shapes(model.outline):
            return None
        encoders = [m for m in self.models if "encoder" in m.file.stem.lower() and m is not model]
        return max(
            encoders,
            # A `vision_encoder` beside an `encoder_model` feeds that, and not the decoder.
            key=lambda m: (
                m.file.parent == model.file.parent,
                m.file.stem.lower().startswith("encoder"),
                m.variant == model.variant,
            ),
            default=None,
        )

    def share_of(self, request: Request, model: ModelFile) -> Request:
        """The request, without the options that are meant for the other models."""
        symbols, takes_inputs = roles.symbols(model.outline), not self.encoder_of(model)
        takes_images = roles.image_input(model.outline) is not None
        return replace(
            request,
            inputs=[file for file in request.inputs if takes_inputs and (takes_images or not is_image(file))],
            dim=[f"{name}={extent}" for name, extent in request.extents.items() if name in symbols],
            prompt=request.prompt if takes_inputs and roles.token_input(model.outline) else None,
            generate=request.generate if recognise(model.outline) else None,
        )

    def vet(self, request: Request) -> None:
        """Each option has to apply to some model."""
        request.vet()
        for text in (
            self.name,
            *request.options,
            *(str(model.path) for model in self.models),
            *self.unreadable,
        ):
            if text.encode(errors="replace").decode() != text:
                raise BadInput(f"{text!r} is not valid UTF-8")
        shares = [self.share_of(request, model) for model in self.models]
        given = [*(["--inputs"] if request.inputs else []), *request.of_generated_inputs]
        given += [] if request.prompt is None else ["--prompt"]
        if given and any(model.folder for model in self.models):
            raise BadInput(f"{given[-1]} cannot apply: a case folder fixes the inputs")
        symbols = sorted({symbol for model in self.models for symbol in roles.symbols(model.outline)})
        if unknown := sorted(request.extents.keys() - symbols):
            raise BadInput(f"the model has no dimension {unknown[0]!r}; its symbolic ones are {symbols}")
        if unused := [file for file in request.inputs if not any(file in each.inputs for each in shares)]:
            raise BadInput(
                f"{unused[0]} is an image, but no input has a batch, channels, a height and a width"
            )
        if request.prompt is not None and all(each.prompt is None for each in shares):
            raise BadInput("--prompt needs a model with an input of token ids, such as input_ids")
        if request.generate and not any(each.generate for each in shares):
            raise BadInput(
                "--generate needs a decoder, with token ids, and `past` inputs that `present` outputs extend"
            )
        if request.fix and len(self.models) + len(self.unreadable) > 1:
            raise BadInput("--fix takes one model")


def select(paths: Sequence[Path]) -> Selection:
    """Among several models, one that cannot be read does not keep the others from being checked."""
    named = dict(pair for path in paths for pair in _models_at(path))
    if len(named) > MAX_MODELS:
        raise BadInput(f"these are {len(named):,} models, and the limit is {MAX_MODELS}")
    models, unreadable, counts = [], {}, Counter(named.values())
    for path, name in named.items():
        name = as_id(os.path.relpath(path, os.path.commonpath(list(named))) if counts[name] > 1 else name)
        try:
            models.append(ModelFile.at(path, name))
        except (*USER_ERRORS, OSError) as error:
            unreadable[name] = str(error)
    if not models:
        raise BadInput("; ".join(unreadable.values()))
    models.sort(key=lambda model: roles.ENCODER_STATES in roles.declared_shapes(model.outline))
    return Selection(", ".join(as_id(path.name) for path in paths), models, unreadable)


def _models_at(path: Path) -> Iterator[tuple[Path, str]]:
    """Each with its name. Within a folder, that is its path from there."""
    if not path.exists():
        raise BadInput(f"{path} does not exist")
    if not path.is_dir() or is_case_folder(path):
        yield path, path.name
        return
    inside = (f.relative_to(path) for f in path.rglob("*") if f.suffix.lower() == ".onnx" and not f.is_dir())
    files = sorted(path / file for file in inside if not any(part.startswith(".") for part in file.parts))
    if not files:
        raise BadInput(f"{path} holds no .onnx file, at any depth")
    for place in (file.parent if is_case_folder(file.parent) else file for file in files):
        yield place, place.relative_to(path).as_posix()
