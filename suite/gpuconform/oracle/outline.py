"""A model without its weights, which is all that most questions about it need."""

import math

import onnx
from onnx import helper

from gpuconform_cases.folders import tensors_of

# Shape inference reads the values of small constants only.
_SHAPE_ELEMENTS = 64


def outline_of(model: onnx.ModelProto) -> onnx.ModelProto:
    """Its large tensors keep only their names, types and shapes. That uses the model up."""
    for tensor in filter(is_a_weight, tensors_of(model.graph, model.functions)):
        bare = onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
        tensor.CopyFrom(bare)
        tensor.data_location = tensor.EXTERNAL
    return compacted(model)


def weight_bytes(model: onnx.ModelProto) -> int:
    known = helper.get_all_tensor_dtypes()
    tensors = (x for x in tensors_of(model.graph, model.functions) if x.data_type in known)
    return sum(math.prod(x.dims) * helper.tensor_dtype_to_np_dtype(x.data_type).itemsize for x in tensors)


def is_a_weight(tensor: onnx.TensorProto) -> bool:
    return math.prod(tensor.dims) > _SHAPE_ELEMENTS


def compacted(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy, without the initializers that were cleared. Protobuf frees their memory only with the model."""
    copy = onnx.load_model_from_string(model.SerializeToString())
    kept = [tensor for tensor in copy.graph.initializer if tensor.name]
    copy.graph.ClearField("initializer")
    copy.graph.initializer.extend(kept)
    return copy
