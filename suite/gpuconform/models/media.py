"""Turns text and images into tensors, as the files beside a model prescribe."""

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

import numpy as np

from gpuconform.core.errors import BadInput, one_line
from gpuconform.models import configs
from gpuconform_cases.case import Array

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".tif", ".tiff")

_LONGEST_SIDE = 8192
_BILINEAR = 2


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _optional(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise BadInput('text and images need the extra: pip install "gpuconform[media]"') from None


@contextlib.contextmanager
def _blaming(what: object) -> Iterator[None]:
    """These libraries raise errors of many types, among them plain Exception."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"{what} cannot be used: {one_line(error, 300)}") from None


class Tokenizer:
    def __init__(self, model: Path) -> None:
        if (file := configs.beside(model, configs.TOKENIZER)) is None:
            raise BadInput(f"--prompt needs a {configs.TOKENIZER} beside {model}")
        with _blaming(file):
            self._tokenizer = (
                _optional("tokenizers").Tokenizer.from_str(file.read_text("utf-8-sig")).compile()
            )

    def encode(self, text: str) -> Array:
        """A batch of one."""
        with _blaming("the prompt"):
            ids = list(self._tokenizer.encode(text, padding=None).ids)
        if not ids:
            raise BadInput("the prompt has no tokens")
        return np.array([ids])

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids), skip_special_tokens=False))


def pixels(file: Path, config: configs.Config, shape: Sequence[int | str]) -> Array:
    """A batch of one, for an input of this shape. Without settings, the values are from 0 to 1."""
    channels_last = shape[1] not in (1, 3) and shape[3] in (1, 3)
    channels, *sides = (shape[3], *shape[1:3]) if channels_last else shape[1:]
    with _blaming(file), _optional("PIL.Image").open(file) as opened:
        image = _optional("PIL.ImageOps").exif_transpose(opened).convert("L" if channels == 1 else "RGB")
    with _blaming(configs.PREPROCESSOR), np.errstate(divide="raise"):
        resized, cropped = _sizes(config, image.height, image.width)
        if isinstance(sides[0], int) and isinstance(sides[1], int) and tuple(sides) != cropped:
            resized = cropped = sides[0], sides[1]
        if max(*resized, *cropped) > _LONGEST_SIDE:
            raise BadInput(f"{file} would have a side of more than the limit of {_LONGEST_SIDE:,} pixels")
        top, left = ((whole - part) // 2 for whole, part in zip(resized, cropped, strict=True))
        image = image.resize(resized[::-1], config.get("resample", _BILINEAR))
        values = np.atleast_3d(
            np.asarray(image.crop((left, top, left + cropped[1], top + cropped[0])), float)
        )
        if config.get("do_rescale", True):
            values = values * config.get("rescale_factor", 1 / 255)
        if config.get("do_normalize", True):
            values = (values - config.get("image_mean", 0)) / config.get("image_std", 1)
    return values[None] if channels_last else values.transpose(2, 0, 1)[None]


def _sizes(config: configs.Config, height: int, width: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """The height and width after resizing, and then after cropping the centre."""
    size = config.get("size") if config.get("do_resize", True) else None
    crop = configs.image_sides(config, "crop_size") if config.get("do_center_crop", True) else None
    edges: configs.Config = (
        size if isinstance(size, dict) else {"shortest_edge": size if crop or "crop_pct" in config else None}
    )
    if not (shortest := edges.get("shortest_edge")):
        resized = configs.image_sides({"size": size}, "size") or (height, width)
        return resized, crop or resized
    if share := config.get("crop_pct"):
        crop, shortest = (shortest, shortest), int(shortest / share)
    scale = min(shortest / min(height, width), edges.get("longest_edge", np.inf) / max(height, width))
    resized = int(height * scale + 1e-6), int(width * scale + 1e-6)
    return resized, crop or resized
