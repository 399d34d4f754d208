"""What onnxruntime's WebGPU provider declares of its arithmetic, natively and in a browser alike."""

from gpuconform.core.configuration import Options, Precision

F32_ACCUMULATION = "enableMatmulFp32Accumulation"

_COVERED_BY_F32_ACCUMULATION = ("com.microsoft.MatMulNBits",)
# QMoE runs MatMulNBits at accuracy level 4, whose int8 kernel takes tiles of this depth.
_INT8_TILE_DEPTH = 128


def declared(options: Options) -> Precision:
    f32_sums = _COVERED_BY_F32_ACCUMULATION if options.get(F32_ACCUMULATION) == "1" else ()
    return Precision(f32_sums, int8_expert_depth=_INT8_TILE_DEPTH)
