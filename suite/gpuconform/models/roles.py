"""Tells what a model's inputs and outputs are for, by their names, types and declared shapes."""

import re

import onnx

from gpuconform_cases.folders import declared_extent, free_inputs

ENCODER_STATES = "encoder_hidden_states"

_TOKENS = re.compile(r"^(?!.*(position|type|encoder)).*(ids|tokens?)$", re.IGNORECASE)
_AUXILIARY = re.compile(r"present|past|cache|attentions", re.IGNORECASE)

Declared = list[int | str]


def declared_shapes(model: onnx.ModelProto) -> dict[str, Declared]:
    """Of each input. A dimension without a name or a value is named after its place: `x[0]`."""
    each = {x.name: map(declared_extent, x.type.tensor_type.shape.dim) for x in free_inputs(model)}
    return {
        name: [f"{name}[{axis}]" if extent == -1 else extent for axis, extent in enumerate(extents)]
        for name, extents in each.items()
    }


def terms(dim: str) -> list[str]:
    """Exporters write such names as `past_length + 1`."""
    return [term.strip() for term in dim.split("+")]


def symbols(model: onnx.ModelProto) -> list[str]:
    dims = (dim for shape in declared_shapes(model).values() for dim in shape if isinstance(dim, str))
    return sorted({term for dim in dims for term in terms(dim) if not term.isdecimal()})


def token_input(model: onnx.ModelProto) -> str | None:
    return next(
        (x for x, shape in declared_shapes(model).items() if len(shape) == 2 and _TOKENS.search(x)), None
    )


def image_input(model: onnx.ModelProto) -> str | None:
    shapes = declared_shapes(model).items()
    return next((name for name, shape in shapes if len(shape) == 4 and not _AUXILIARY.search(name)), None)


def main_output(model: onnx.ModelProto) -> str:
    """The logits, or else the first that is neither a cache nor a map of attention."""
    names = (value.name for value in model.graph.output)
    return str(min(names, key=lambda name: ("logits" not in name.lower(), bool(_AUXILIARY.search(name)))))
