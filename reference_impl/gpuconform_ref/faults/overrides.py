"""The mistakes in shaders: which block of a template each replaces, and with what."""

from collections.abc import Callable
from typing import Any

from gpuconform_ref.faults.base import Kind, Launch
from gpuconform_ref.faults.blocks import Override

Condition = Callable[[Any], bool]
"""Of a launch, whose kernel has the type that the fault names."""


def _always(launch: Launch) -> bool:
    return True


def _reads_64_bits(launch: Launch) -> bool:
    return any(operand.dtype.bits == 64 and not operand.writable for operand in launch.spec.operands)


def _stores_packed(launch: Launch) -> bool:
    stored = [operand for operand in launch.spec.operands if operand.writable and operand.width == 1]
    return any(operand.dtype.bits < 32 and not operand.native_f16 for operand in stored)


def _stores_scalars(launch: Launch) -> bool:
    return any(operand.writable and operand.width == 1 for operand in launch.spec.operands)


def _calls(function: str) -> Condition:
    return lambda launch: f"{function}(" in launch.spec.kernel.expression.replace("_i64(", "_u64(")


def _ragged(uniform: str) -> Condition:
    return lambda launch: launch.uniforms[uniform] % 4 != 0


def _ragged_row(launch: Any) -> bool:
    return bool(launch.spec.kernel.team.width == 1 and launch.uniforms["steps"] % 4)


def _ragged_map(launch: Any) -> bool:
    return bool(launch.spec.kernel.width == 1 and launch.uniforms["launch"][2] % 4)


def _has_team(launch: Any) -> bool:
    return bool(launch.spec.kernel.team.size > 1)


def _has_chunks(launch: Any) -> bool:
    return bool(launch.uniforms["chunks"] > 1)


def _has_band(launch: Launch) -> bool:
    return any(operand.name.endswith("_spans") for operand in launch.spec.operands)


def _with(field: str, *values: object) -> Condition:
    return lambda launch: getattr(launch.spec.kernel, field) in values


def _in(kernel_file: str, **blocks: str) -> Override:
    return Override(f"kernels/{kernel_file}.wgsl", **blocks)


def _then_halved(accumulator: str) -> str:
    return "{{ super() }}" + f"{accumulator} = quantizeToF16({accumulator});\n"


def _skipped_if(condition: str) -> str:
    return f"if ({condition}) {{ return; }}\n" + "{{ super() }}"


_STORAGE, _INT64 = "runtime/wgsl/storage.wgsl", "scalar/int64.wgsl"
RAW_ID = Override("runtime/wgsl/prologue.wgsl", unfolded_id="id.x")
_LOW_WORD = Override(
    _STORAGE,
    load_whole_cell="{% if dtype.bits == 64 %}return i32_to_i64(i32(cell_{{ name }}(at).x));\n"
    "{% else %}{{ super() }}{% endif %}",
)
_OLD_BITS_KEPT = Override(_STORAGE, clear_old_bits="")
_ZEROS_SKIPPED = Override(_STORAGE, store_element=_skipped_if("all(value == {{ T }}())"))
_MAP_TAIL = Override("runtime/wgsl/map.wgsl", map_element=_skipped_if("i >= u32(u.launch.z) / 4u * 4u"))
_TAKE_TAIL = _in("gather", copy_run=_skipped_if("i % u.inner >= u.inner * {{ k.width }}u / 4u * 4u"))
_ROW_TAIL = _in("rows", in_row="at < u.steps * WIDTH / 4u * 4u / WIDTH")
_WHOLE_VECTORS = "{{ super() }} / 4u * 4u"
_PACKED_TAIL = _in("packed_result", stored_columns=_WHOLE_VECTORS)
_COLUMNS_TAIL = _in("matmul", stored_lanes=_WHOLE_VECTORS)
_DEPTH_TAIL = _in("matmul", in_depth="depth + 3u < u.depth")
_LAST_DEPTH = _in("matmul", in_depth="depth + {{ d + 1 }}u < u.depth")
_LAST_STEP = _in("rows", in_row="at + 1u < u.steps")
_LAST_MEMBER = _in("rows", in_team="part + 1u < TEAM", in_column="part + 1u < TEAM")
_ZERO_AT_LAST_STEP = "{{ super() }} * f32(at + 1u < u.steps)"
_ONE_TAP_FEWER = "{{ super() }} - {{ loop.last | int }}"
_PACKED_HALVED = _in("packed_matmul", accumulate=_then_halved("sums{{ row }}"))

_ROW_KERNELS = ("Reduce", "ArgReduce", "Softmax", "Normalize")
_BLOCK_PRODUCTS = ("SplitDepth", "Staged", "Strips")
_PACKED_PRODUCTS = ("PackedMatVec", "PackedMatMulTiled")

# For each kind: the kernel, with a word to tell two faults in it apart; the override; and when that matters.
OVERRIDES: dict[Kind, list[tuple[str, Override, Condition]]] = {
    Kind.INT64: [
        *((name, _LOW_WORD, _reads_64_bits) for name in ("Map", "Take", "Scatter", "Scan", "Merge")),
        *((name, _LOW_WORD, _reads_64_bits) for name in ("Reduce", "ArgReduce", "Naive")),
        ("Map.carry", Override(_INT64, carry="0u"), _calls("add_u64")),
        ("Map.borrow", Override(_INT64, borrow="0u"), _calls("sub_u64")),
        ("Map.product", Override(_INT64, cross_terms="0u"), _calls("mul_u64")),
        ("Map.quotient", Override(_INT64, fits_one_word="true"), _calls("div_u64")),
        ("Map.order", Override(_INT64, signed_order="i32(a.x) < i32(b.x)"), _calls("less_u64")),
    ],
    Kind.TAIL: [
        ("Map", _MAP_TAIL, _ragged_map),
        ("Take", _TAKE_TAIL, _with("width", 1)),
        *((name, _ROW_TAIL, _ragged_row) for name in _ROW_KERNELS),
        *((name, _PACKED_TAIL, _ragged("n")) for name in _PACKED_PRODUCTS),
        *((f"{name}.columns", _COLUMNS_TAIL, _ragged("columns")) for name in _BLOCK_PRODUCTS),
        *((f"{name}.depth", _DEPTH_TAIL, _ragged("depth")) for name in _BLOCK_PRODUCTS),
    ],
    Kind.LAST_TERM: [
        ("Naive", _in("matmul_naive", in_depth="depth + 1u < u.depth"), _always),
        *((name, _LAST_DEPTH, _always) for name in _BLOCK_PRODUCTS),
        *((f"{name}.band", _in("matmul", last_row="row"), _has_band) for name in ("Staged", "Strips")),
        ("SplitDepth.slice", _in("matmul_split", in_workgroup="thread + QUADS < WORKGROUP_SIZE"), _always),
        ("PackedMatMulTiled", _in("packed_matmul", in_depth="load + 1u < u.steps"), _always),
        ("PackedMatMulStaged", _in("packed_staged", in_part="step < last"), _always),
        ("SumOfParts", _in("packed_parts", in_parts="part + 1u < u.parts"), _always),
        ("PackedMatVec", _in("packed_matmul", in_splits="other + 1u < SPLITS"), _always),
        ("Reduce", _LAST_STEP, _always),
        ("ArgReduce", _LAST_STEP, _always),
        ("Softmax", _in("softmax", terms=_ZERO_AT_LAST_STEP), _always),
        ("Normalize", _in("normalize", square=_ZERO_AT_LAST_STEP), _with("centred", False)),
        *((f"{name}.member", _LAST_MEMBER, _has_team) for name in _ROW_KERNELS),
        ("Scan", _in("scan", chunk_end="{{ super() }} - {{ (totals is defined) | int }}u"), _has_chunks),
        ("Fourier", _in("fourier", in_terms="n + 1u < u.terms"), _always),
        ("Pool", _in("pooling", taps=_ONE_TAP_FEWER), _always),
        ("Fold", _in("columns_fold", taps=_ONE_TAP_FEWER), _always),
        (
            "Scatter",
            _in("scatter", in_run="place + 1u < end"),
            _with("reduction", "add", "mul", "min", "max"),
        ),
        ("RegionSampler", _in("sample_regions", in_samples="n + 1u < count"), _always),
        ("AttendInParts.key", _in("token_attention", in_key="wanted + 1u < u.steps"), _always),
        (
            "AttendInParts.chunk",
            _in("token_attention", in_chunk="at != NO_ROW && slot + 1u < CHUNK"),
            _always,
        ),
        ("JoinParts", _in("rows", in_row="at + 1u < max(u.steps, 2u)"), _always),
        ("Trees", _in("trees", in_forest="tree + 1u < u.trees"), _always),
    ],
    Kind.POOL: [
        *(
            (f"{name}.old-bits", _OLD_BITS_KEPT, _stores_packed)
            for name in ("Map", "Take", "Reduce", "Pool", "Resample")
        ),
        *(
            (f"{name}.zeros", _ZEROS_SKIPPED, _stores_scalars)
            for name in ("Map", "Merge", "Scan", "Fold", "ArgReduce")
        ),
    ],
    Kind.F16_SUM: [
        ("Naive.vectors", _in("matmul_naive", accumulate_quad=_then_halved("sums")), _with("width", 4)),
        ("Naive.scalars", _in("matmul_naive", accumulate_scalar=_then_halved("sum")), _with("width", 1)),
        ("SplitDepth", _in("matmul_split", add_slice=_then_halved("total")), _always),
        ("Strips", _in("matmul_strips", accumulate=_then_halved("sum{{ 4 * quad + lane }}")), _always),
        ("Staged", _in("matmul_staged", accumulate=_then_halved("sum{{ 4 * i + lane }}_{{ j }}")), _always),
        *((name, _PACKED_HALVED, _always) for name in _PACKED_PRODUCTS),
        ("Reduce", _in("reduce", accumulate=_then_halved("own")), _with("how", "sum")),
        ("Softmax", _in("softmax", accumulate=_then_halved("own_sum")), _always),
        ("Normalize", _in("normalize", accumulate_centred=_then_halved("squares")), _with("centred", True)),
        ("Scan", _in("scan", accumulate=_then_halved("running")), _with("combine", "add")),
        ("Pool", _in("pooling", accumulate_mean=_then_halved("result")), _with("how", "mean")),
    ],
}
