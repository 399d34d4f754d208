"""The configuration files that Hugging Face and onnxruntime-genai keep with a model."""

import json
from pathlib import Path
from typing import Any

from gpuconform.core.errors import BadInput

PREPROCESSOR = "preprocessor_config.json"
TOKENIZER = "tokenizer.json"
_FILES = ("config.json", "genai_config.json", PREPROCESSOR)
_SECTIONS = ("text_config", "vision_config", "model", "decoder")

Config = dict[str, Any]


def beside(model: Path, name: str) -> Path | None:
    """The file of this name in the model's folder or, if that is called `onnx`, in the one above."""
    folders = model.parents[: 2 if model.parent.name.lower() == "onnx" else 1]
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def files_of(model: Path) -> list[Path]:
    return list(filter(None, (beside(model, name) for name in (*_FILES, TOKENIZER))))


def read(model: Path) -> Config:
    """The settings of all its files together, with those of their sections on top."""
    config: Config = {}
    for file in filter(None, (beside(model, name) for name in _FILES)):
        try:
            if not isinstance(settings := json.loads(file.read_bytes()), dict):
                raise BadInput(f"{file} does not hold a JSON object")
            config |= _flattened(settings)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{file} is not valid JSON: {error}") from None
    return config


def _flattened(section: Config) -> Config:
    flat = {key: value for key, value in section.items() if value is not None}
    for name in _SECTIONS:
        if isinstance(flat.get(name), dict):
            flat |= _flattened(flat[name])
    return flat


def image_sides(config: Config, *keys: str) -> tuple[int, int] | None:
    """The height and width that the first of these settings gives, if it gives both."""
    for size in map(config.get, keys):
        sides = [size.get("height"), size.get("width")] if isinstance(size, dict) else size
        match sides:
            case int(side) if side > 0:
                return side, side
            case [int(height), int(width)] if min(height, width) > 0:
                return height, width
    return None
