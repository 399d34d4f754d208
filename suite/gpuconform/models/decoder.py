"""Recognises a decoder with a key-value cache, and keeps its lengths, masks and positions consistent."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from gpuconform.models import roles
from gpuconform_cases.case import Array, Feeds

_PAST, _PRESENT = re.compile(r"past|cache", re.I), re.compile(r"present|past|cache", re.I)
# What tells one cached tensor from another. `past_key_values` says nothing.
_PLACE = re.compile(r"\d+|key(?!_values)|value(?!s)|encoder|cross", re.I)
_OF_THE_ENCODER = re.compile(r"encoder|cross", re.I)
_TOKENS = re.compile(r"ids|tokens?$|embed", re.I)
_LENGTH = re.compile(r"^(?!.*\[\d+\]$).*(seq|len|past)", re.I)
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
    of_encoder: Mapping[str, str]
    """Like `presents`, for the keys and values of an encoder's output. Only the first step computes them."""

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
        caches = {*self.presents, *self.of_encoder}
        settled = {name: _implied(name, x, new, cached) for name, x in feeds.items() if name not in caches}
        return feeds | {
            name: np.broadcast_to(y, feeds[name].shape).astype(feeds[name].dtype)
            for name, y in settled.items()
        }

    def next_step(self, feeds: Feeds, outputs: Mapping[str, Array]) -> Feeds:
        """The inputs for the likeliest next token."""
        following = feeds | {past: outputs[present] for past, present in self.presents.items()}
        following |= {past: outputs[y] for past, y in self.of_encoder.items() if outputs[y].size}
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
    dims = roles.declared_shapes(model)
    by_place = {_place(value.name): value.name for value in model.graph.output if _PRESENT.search(value.name)}
    pasts = {
        x: by_place[_place(x)] for x in dims if _PAST.search(x) and len(dims[x]) > 2 and _place(x) in by_place
    }
    of_encoder = {past: present for past, present in pasts.items() if _OF_THE_ENCODER.search(past)}
    axes = {past: axis for past in pasts if past not in of_encoder and (axis := _length_axis(dims[past]))}
    others = [name for name in dims if len(dims[name]) > 1 and name not in pasts]
    tokens = [x for x in others if _TOKENS.search(x) and not re.search("position|type|encoder", x, re.I)]
    if not (axes and tokens) or (logits := roles.main_output(model)) in pasts.values():
        return None
    return Decoder(tokens[0], logits, {past: pasts[past] for past in axes}, axes, of_encoder)


def _length_axis(dims: roles.Declared) -> int | None:
    """The head's size may be symbolic too."""
    free = [(bool(_LENGTH.search(dim)), n) for n, dim in enumerate(dims) if n and isinstance(dim, str)]
    return max(free)[1] if free else None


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
