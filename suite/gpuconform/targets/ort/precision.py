"""What onnxruntime's WebGPU provider declares of its arithmetic, natively and in a browser alike."""

from gpuconform.core.configuration import Options, Precision
from gpuconform.core.errors import BadInput

F32_ACCUMULATION = "enableMatmulFp32Accumulation"
CACHE_BITS = "kvCacheQuantizationBits"
ROTARY_OFFSET = "multiRotaryCacheConcatOffset"

_COVERED_BY_F32_ACCUMULATION = ("com.microsoft.MatMulNBits",)
# QMoE runs MatMulNBits at accuracy level 4, whose int8 kernel takes tiles of this depth.
_INT8_TILE_DEPTH = 128


def declared(options: Options) -> Precision:
    f32_sums = _COVERED_BY_F32_ACCUMULATION if options.get(F32_ACCUMULATION) == "1" else ()
    offset = options.get(ROTARY_OFFSET, "0")
    if not offset.isdecimal():
        raise BadInput(f"{ROTARY_OFFSET}={offset} is not a number of rows")
    return Precision(
        f32_sums,
        int8_expert_depth=_INT8_TILE_DEPTH,
        rotary_offset=int(offset),
        int8_block=_INT8_TILE_DEPTH,
        rotates_heads=options.get(CACHE_BITS) == "4",
    )
