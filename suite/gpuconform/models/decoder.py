"""Recognises a decoder with a key-value cache, and keeps its lengths, masks and positions consistent."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from gpuconform_cases.case import Array, Feeds
from gpuconform_cases.folders import declared_extent, free_inputs

_PAST, _PRESENT = re.compile(r"past|cache", re.I), re.compile(r"present|past|cache", re.I)
# What tells one cached tensor from another. `past_key_values` says nothing.
_PLACE = re.compile(r"\d+|key(?!_values)|value(?!s)|encoder|cross", re.I)
_OF_THE_ENCODER = re.compile(r"encoder|cross", re.I)
_TOKENS = re.compile(r"ids|tokens?$|embed", re.I)
_POSITIONS = re.compile(r"position", re.I)

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Decoder:
    tokens: str
    """The input of new tokens, or of their embeddings."""
    logits: str
    presents: Mapping[str, str]
    """For each input of the cache, the output that it takes in the next step."""
    length_axes: Mapping[str, int]

    def fitted(
        self, shapes: Mapping[str, Shape], declared: Mapping[str, Sequence[int | str]]
    ) -> dict[str, Shape]:
        """Exporters name these axes in many ways, and at times wrongly."""
        new, cached = self._lengths(shapes)
        due = {name: new + cached for name in shapes if _is_mask(name)}
        due |= {name: new for name in shapes if _POSITIONS.search(name)}
        free = {name for name in due if shapes[name] and isinstance(declared[name][-1], str)}
        return {name: (*shape[:-1], due[name]) if name in free else shape for name, shape in shapes.items()}

    def consistent(self, feeds: Feeds) -> Feeds:
        """With each input that follows from the lengths set so."""
        new, cached = self._lengths({name: x.shape for name, x in feeds.items()})
        settled = {
            name: _implied(name, x, new, cached) for name, x in feeds.items() if name not in self.presents
        }
        return feeds | {
            name: np.broadcast_to(y, feeds[name].shape).astype(feeds[name].dtype)
            for name, y in settled.items()
        }

    def next_step(self, feeds: Feeds, outputs: Mapping[str, Array]) -> Feeds:
        """The inputs for the likeliest next token."""
        following = feeds | {past: outputs[present] for past, present in self.presents.items()}
        following[self.tokens] = choice(outputs[self.logits])[:, None].astype(feeds[self.tokens].dtype)
        for name, x in feeds.items():
            if _is_mask(name):
                following[name] = np.concatenate([x, np.ones_like(x[..., :1])], -1)
            elif _POSITIONS.search(name):
                following[name] = x[..., -1:] + 1
        kept = {name: x for name, x in following.items() if _is_mask(name) or _POSITIONS.search(name)}
        return self.consistent(following) | kept

    def _lengths(self, shapes: Mapping[str, Shape]) -> tuple[int, int]:
        past, axis = next(iter(self.length_axes.items()))
        return shapes[self.tokens][1], shapes[past][axis]


def choice(logits: Array) -> Array:
    """The likeliest token after each row of the batch."""
    return np.asarray(logits.reshape(len(logits), -1, logits.shape[-1])[:, -1].argmax(-1))


def recognise(model: onnx.ModelProto) -> Decoder | None:
    """Only one whose cache grows: each past has an axis without a fixed extent, besides its batch."""
    dims = {
        x.name: [declared_extent(dim) for dim in x.type.tensor_type.shape.dim] for x in free_inputs(model)
    }
    outputs = [value.name for value in model.graph.output]
    by_place = {_place(name): name for name in outputs if _PRESENT.search(name)}
    pasts = [name for name in dims if _PAST.search(name) and not _OF_THE_ENCODER.search(name)]
    axes = {
        name: free[-1]
        for name in pasts
        if len(dims[name]) > 2
        and _place(name) in by_place
        and (free := [n for n, dim in enumerate(dims[name]) if n and (isinstance(dim, str) or dim < 0)])
    }
    others = [name for name in dims if len(dims[name]) > 1 and name not in pasts]
    tokens = [x for x in others if _TOKENS.search(x) and not re.search("position|type|encoder", x, re.I)]
    results = sorted(
        set(outputs) - set(by_place.values()), key=lambda y: ("logits" not in y, outputs.index(y))
    )
    if not (axes and tokens and results):
        return None
    return Decoder(tokens[0], results[0], {past: by_place[_place(past)] for past in axes}, axes)


def _place(name: str) -> tuple[str, ...]:
    return tuple(sorted(_PLACE.findall(name.lower())))


def _is_mask(name: str) -> bool:
    return "mask" in name.lower() and not _OF_THE_ENCODER.search(name)


def _implied(name: str, drawn: Array, new: int, cached: int) -> Array | int:
    name = name.lower()
    if _is_mask(name):
        return 1
    if _POSITIONS.search(name):
        return cached + np.arange(drawn.shape[-1]) if drawn.ndim else cached
    scalars = {
        "use_cache": cached > 0,
        "seqlens_k": cached + new - 1,
        "total_seq": cached + new,
        "past_seq": cached,
        "logits_to_keep": 1,
    }
    return next((value for part, value in scalars.items() if part in name), drawn)
