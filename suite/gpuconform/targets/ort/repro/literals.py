"""Tensors and models as Python expressions that give them back exactly."""

import re

import numpy as np
import onnx
from onnx import numpy_helper

from gpuconform_cases.case import Array
from gpuconform_cases.seeded import PERIOD, Seeded

_LEFT_OUT = re.compile(r"= \.\.\.(?=[,>])")


def dtype(values: Array) -> str:
    return f"np.{values.dtype.name}"


def array(values: Array) -> str | None:
    """None for a type that numpy lacks."""
    if values.dtype.kind not in "biuf" or not hasattr(np, values.dtype.name):
        return None
    numbers, shape = [_number(value) for value in values.reshape(-1)], list(values.shape)
    if len(set(numbers)) <= 1 and values.size != 1:
        return f"np.full({shape}, {numbers[0] if numbers else 0}, {dtype(values)})"
    if not shape:
        return f"np.array({numbers[0]}, {dtype(values)})"
    flat = f"np.array([{', '.join(numbers)}], {dtype(values)})"
    return flat if values.ndim == 1 else f"{flat}.reshape({shape})"


def _number(value: np.generic) -> str:
    """numpy prints the fewest digits that tell a value from its neighbours."""
    return re.sub("nan|inf", r"np.\g<0>", str(value))


def model(source: bytes) -> str | None:
    """A string of ONNX's text format, or None if that cannot hold this model."""
    proto = onnx.load_model_from_string(source)
    printed = onnx.printer.to_text(proto)
    # The printer leaves out tensors of packed types, which the parser reads as their bytes.
    packed = (t.raw_data for t in proto.graph.initializer if numpy_helper.to_array(t).dtype.kind == "V")
    text = _LEFT_OUT.sub(lambda _: f"= {{{','.join(map(str, next(packed, b'')))}}}", printed)
    head, _, body = text.partition("{\n")
    lines = [f"{' '.join(head.split())} {{", *body.splitlines()]
    text = re.sub(r"\n\s*}", " }", "\n".join(lines))
    try:
        parsed = onnx.parser.parse_model(text)
        is_same = onnx.printer.to_text(parsed) == printed and _constants(parsed) == _constants(proto)
    except (onnx.parser.ParseError, RuntimeError, ValueError, IndexError):
        return None
    is_plain = all(char.isprintable() or char == "\n" for char in text) and not {*text} & {"\\", "'"}
    if not is_same:
        return None
    return f"'''{text}'''" if is_plain else repr(text)


def _constants(proto: onnx.ModelProto) -> list[str]:
    return [repr(numpy_helper.to_array(tensor).tolist()) for tensor in proto.graph.initializer]


def seeded(x: Seeded) -> str:
    drawn = f"np.random.default_rng({x.seed}).integers({x.low}, {x.high + 1}, {PERIOD})"
    return f"np.resize({drawn}.astype({x.dtype!r}), {x.shape})"
