"""Reads the user's model, and makes the copy to check: no functions, no random draws, each node named."""

import re
import uuid
from collections import Counter
from pathlib import Path

import onnx
import onnx.inliner
from onnx.external_data_helper import convert_model_to_external_data, write_external_data_tensors

from gpuconform.core.errors import BadInput, one_line
from gpuconform.models import pinning
from gpuconform.models.case import SMALL_MODEL_BYTES
from gpuconform.oracle.flat_run import graphs_in, nodes_in
from gpuconform.oracle.outline import outline_of, weight_bytes
from gpuconform_cases.folders import external_tensors, free_inputs, load_with_data, read_model

_ORT_FORMAT = b"ORTM"
_LFS_POINTER = b"version https://git-lfs"
_LARGEST_SINGLE_FILE = 1 << 30


def read(file: Path) -> onnx.ModelProto:
    """Without its weights."""
    return outline_of(read_model(file))


def read_with_files(file: Path) -> tuple[onnx.ModelProto, list[Path]]:
    """Also gives its own file and those of its weights. A model that cannot be checked gets the reason."""
    if not file.exists():
        raise BadInput(f"{file} is a link to a file that does not exist")
    with file.open("rb") as opened:
        start = opened.read(len(_LFS_POINTER))
    if start[4:8] == _ORT_FORMAT:
        raise BadInput(f"{file} is in onnxruntime's .ort format; check the .onnx file that it was made from")
    if start == _LFS_POINTER:
        raise BadInput(f"{file} is only a Git LFS pointer; fetch the model with `git lfs pull`")
    model, newest = read_model(file), onnx.defs.onnx_opset_version()
    if (opset := opset_of(model)) > newest:
        raise BadInput(
            f"{file} has opset {opset}, but the newest known is {newest}; export it for an older one"
        )
    for role, values in (("input", free_inputs(model)), ("output", model.graph.output)):
        for value in filter(_cannot_cross, values):
            raise BadInput(
                f"{file} cannot be judged: its {role} {value.name!r} is not a tensor of a type that numpy has"
            )
    entries = (entry for x in external_tensors(model.graph, model.functions) for entry in x.external_data)
    files = [file, *{file.parent / entry.value for entry in entries if entry.key == "location"}]
    return outline_of(model), files


def _cannot_cross(value: onnx.ValueInfoProto) -> bool:
    """The oracle takes and gives only numpy's own types. A type that is not declared may be one of them."""
    if (kind := value.type.tensor_type.elem_type) in onnx.helper.get_all_tensor_dtypes():
        return onnx.helper.tensor_dtype_to_np_dtype(kind).isbuiltin != 1
    return value.type.WhichOneof("value") not in (None, "tensor_type") or bool(kind)


def opset_of(model: onnx.ModelProto) -> int:
    return next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 0)


def uses_f16(model: onnx.ModelProto) -> bool:
    graphs = list(graphs_in(model.graph))
    types = [x.type.tensor_type.elem_type for graph in graphs for x in (*graph.input, *graph.output)]
    types += [x.data_type for graph in graphs for x in graph.initializer]
    types += [a.i for node in nodes_in(model.graph) for a in node.attribute if a.name == "to"]
    return onnx.TensorProto.FLOAT16 in types


def variant_of(model: onnx.ModelProto) -> str:
    """f32, fp16, or the width of its quantized weights, as in q8, q4 and q4f16."""
    nodes, is_f16 = list(nodes_in(model.graph)), uses_f16(model)
    packed = (node for node in nodes if node.op_type in ("MatMulNBits", "MatMulBnb4", "QMoE"))
    bits = [next((a.i for a in node.attribute if a.name.endswith("bits")), 4) for node in packed]
    if any(re.search("Quantize|Integer|QLinear|QGemm", node.op_type) for node in nodes):
        types = {x.data_type for graph in graphs_in(model.graph) for x in graph.initializer}
        bits.append(4 if types & {onnx.TensorProto.INT4, onnx.TensorProto.UINT4} else 8)
    if not bits:
        return "fp16" if is_f16 else "f32"
    return f"q{min(bits)}{'f16' if is_f16 else ''}"


def own_names(model: onnx.ModelProto) -> frozenset[str]:
    """The names that each stand for one node in the user's file."""
    counts = Counter(node.name for node in nodes_in(model.graph))
    return frozenset(name for name, count in counts.items() if name and count == 1)


def checked_file(file: Path, model: onnx.ModelProto, scratch: Path) -> Path:
    """The file itself, if it needs no change."""
    is_named = len(own_names(model)) == sum(1 for _ in nodes_in(model.graph))
    if is_named and not model.functions and not pinning.random_nodes(model):
        return file
    return pinned_copy(named(file), scratch)


def named(file: Path) -> onnx.ModelProto:
    """With its data and its functions inlined. A node without a name of its own takes its first output's."""
    model = load_with_data(file)
    try:
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    except (onnx.checker.ValidationError, RuntimeError, ValueError) as error:
        raise BadInput(f"{file} has functions that cannot be inlined: {one_line(error, 300)}") from None
    own = own_names(model)
    taken = set(own)
    for node in nodes_in(model.graph):
        if node.name not in own:
            name = next(filter(None, node.output), node.op_type)
            node.name = f"{name}#{len(taken)}" if name in taken else name
            taken.add(node.name)
    return model


def pinned_copy(model: onnx.ModelProto, scratch: Path) -> Path:
    """It uses the model up. The weights go first, since each later step would copy them."""
    path = scratch / f"{uuid.uuid4().hex}.onnx"
    _put_weights_beside(model, path, SMALL_MODEL_BYTES)
    pinning.pin(model)
    onnx.save(model, path, format="protobuf")
    return path


def save(model: onnx.ModelProto, path: Path) -> None:
    """It uses the model up."""
    _put_weights_beside(model, path, _LARGEST_SINGLE_FILE)
    onnx.save(model, path, format="protobuf")


def _put_weights_beside(model: onnx.ModelProto, path: Path, above_bytes: int) -> None:
    if weight_bytes(model) > above_bytes:
        convert_model_to_external_data(model, location=f"{path.name}.{uuid.uuid4().hex[:8]}.data")
        write_external_data_tensors(model, str(path.parent))
