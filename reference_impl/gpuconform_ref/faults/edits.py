"""The mistakes that `shaders.py` writes into templates."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpuconform_ref.faults.base import Kind, Launch

Condition = Callable[[Any], bool]
"""Of a launch, whose kernel has the type that the fault names."""


class Edit(NamedTuple):
    template: str
    old: str
    new: str
    """`@` stands for the old text."""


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


def _with(field: str, *values: object) -> Condition:
    return lambda launch: getattr(launch.spec.kernel, field) in values


def _in(kernel_file: str, old: str, new: str) -> Edit:
    return Edit(f"kernels/{kernel_file}.wgsl", old, new)


def _halved(kernel_file: str, statement: str, *accumulators: str) -> Edit:
    return _in(kernel_file, statement, "@" + "".join(f" {a} = quantizeToF16({a});" for a in accumulators))


_STORAGE, _INT64 = "runtime/wgsl/storage.wgsl", "scalar/int64.wgsl"
RAW_ID = Edit("runtime/wgsl/prologue.wgsl", "launch.x + (id.z * grid.y + id.y) * grid.x + id.x", "id.x")
_LOW_WORD = Edit(
    _STORAGE,
    "return {{ T }}(cell_{{ name }}(at));",
    "{% if dtype.bits == 64 %}return i32_to_i64(i32(cell_{{ name }}(at).x));{% else %}@{% endif +%}",
)
_OLD_BITS_KEPT = Edit(_STORAGE, "atomicAnd(&{{ place }}, others);", "")
_ZEROS_SKIPPED = Edit(
    _STORAGE, "fn store_{{ name }}(i: u32, value: {{ T }}) {", "@\n  if (all(value == {{ T }}())) { return; }"
)
_ROW_TAIL = ("at < u.steps;", "at < u.steps * WIDTH / 4u * 4u / WIDTH;")
_ROW_END = ("at < u.steps; at += TEAM) {", "at + 1u < u.steps; at += TEAM) {")
_BLOCK_DEPTH = "depth + {{ d }}u < u.depth"
_SUM_OF_FOUR = '{{ ";" if loop.last else " + " }}{% endfor +%}'

# For each kind: the kernel, with a word to tell two faults in it apart; the edit; and when that matters.
EDITS: dict[Kind, list[tuple[str, Edit, Condition]]] = {
    Kind.INT64: [
        *((name, _LOW_WORD, _reads_64_bits) for name in ("Map", "Take", "Scatter", "Scan", "Merge")),
        *((name, _LOW_WORD, _reads_64_bits) for name in ("Reduce", "ArgReduce", "Naive")),
        ("Map.carry", Edit(_INT64, " + u32(low < a.x)", ""), _calls("add_u64")),
        ("Map.borrow", Edit(_INT64, " - u32(a.x < b.x)", ""), _calls("sub_u64")),
        ("Map.product", Edit(_INT64, "a.x * b.y + a.y * b.x", "0u"), _calls("mul_u64")),
        ("Map.quotient", Edit(_INT64, "a.y == 0u && b.y == 0u", "true"), _calls("div_u64")),
        (
            "Map.order",
            Edit(_INT64, "i32(a.y) < i32(b.y) || (a.y == b.y && a.x < b.x)", "i32(a.x) < i32(b.x)"),
            _calls("less_u64"),
        ),
    ],
    Kind.TAIL: [
        (
            "Map",
            Edit(
                "runtime/wgsl/map.wgsl",
                "store_out(i,",
                "if (i >= u32(u.launch.z) / 4u * 4u) { return; }\n  @",
            ),
            _ragged_map,
        ),
        (
            "Take",
            _in(
                "gather",
                "let row =",
                "if (i % u.inner >= u.inner * {{ k.width }}u / 4u * 4u) { return; }\n  @",
            ),
            _with("width", 1),
        ),
        ("Reduce", _in("reduce", *_ROW_TAIL), _ragged_row),
        ("ArgReduce", _in("arg_reduce", *_ROW_TAIL), _ragged_row),
        ("Softmax", _in("softmax", *_ROW_TAIL), _ragged_row),
        ("Normalize", _in("normalize", *_ROW_TAIL), _ragged_row),
        ("PackedMatVec", _in("packed_result", "4u, u.n);", "4u, u.n / 4u * 4u);"), _ragged("n")),
        ("PackedMatMulTiled", _in("packed_result", "4u, u.n);", "4u, u.n / 4u * 4u);"), _ragged("n")),
        *(
            fault
            for name in ("SplitDepth", "Staged", "Strips")
            for fault in (
                (
                    f"{name}.columns",
                    _in("matmul", "min(4u, u.columns - column)", "@ / 4u * 4u"),
                    _ragged("columns"),
                ),
                (f"{name}.depth", _in("matmul", _BLOCK_DEPTH, "depth + 3u < u.depth"), _ragged("depth")),
            )
        ),
    ],
    Kind.LAST_TERM: [
        ("Naive", _in("matmul_naive", "depth < u.depth", "depth + 1u < u.depth"), _always),
        *(
            (name, _in("matmul", _BLOCK_DEPTH, "depth + {{ d + 1 }}u < u.depth"), _always)
            for name in ("SplitDepth", "Staged", "Strips")
        ),
        (
            "SplitDepth.slice",
            _in("matmul_split", "thread < WORKGROUP_SIZE", "thread + QUADS < WORKGROUP_SIZE"),
            _always,
        ),
        ("PackedMatMulTiled", _in("packed_matmul", "load < u.steps", "load + 1u < u.steps"), _always),
        ("PackedMatMulStaged", _in("packed_staged", "step <= last", "step < last"), _always),
        ("SumOfParts", _in("packed_parts", "part < u.parts", "part + 1u < u.parts"), _always),
        ("PackedMatVec", _in("packed_matmul", "other < SPLITS", "other + 1u < SPLITS"), _always),
        ("Reduce", _in("reduce", *_ROW_END), _always),
        ("ArgReduce", _in("arg_reduce", *_ROW_END), _always),
        ("Softmax", _in("softmax", "let terms = exp(v - raised)", "@ * f32(at + 1u < u.steps)"), _always),
        (
            "Normalize",
            _in("normalize", "squares += value * value", "@ * f32(at + 1u < u.steps)"),
            _with("centred", False),
        ),
        *(
            (
                f"{name}.member",
                _in("rows", "part < TEAM;", "part + 1u < TEAM;"),
                lambda launch: launch.spec.kernel.team.size > 1,
            )
            for name in ("Reduce", "ArgReduce", "Softmax", "Normalize")
        ),
        (
            "Scan",
            _in(
                "scan",
                "min((chunk + 1u) * u.chunk,",
                "min((chunk + 1u) * u.chunk - {{ (totals is defined) | int }}u,",
            ),
            lambda launch: launch.uniforms["chunks"] > 1,
        ),
        ("Fourier", _in("fourier", "n < u.terms", "n + 1u < u.terms"), _always),
        ("Pool", _in("pooling", "< u.kernel[{{ axis }}]", "@ - {{ loop.last | int }}"), _always),
        ("Fold", _in("columns_fold", "< u.kernel[{{ axis }}]", "@ - {{ loop.last | int }}"), _always),
        (
            "Scatter",
            _in("scatter", "place < end; place++) { value", "place + 1u < end; place++) { value"),
            _with("reduction", "add", "mul", "min", "max"),
        ),
        ("RegionSampler", _in("sample_regions", "n < count", "n + 1u < count"), _always),
        ("Trees", _in("trees", "tree < u.trees", "tree + 1u < u.trees"), _always),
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
        ("Naive.vectors", _halved("matmul_naive", "right_quad(columns, depth);", "sums"), _with("width", 4)),
        ("Naive.scalars", _halved("matmul_naive", "right_at(columns, depth)));", "sum"), _with("width", 1)),
        ("SplitDepth", _halved("matmul_split", "total += partial[row][thread];", "total"), _always),
        ("Strips", _halved("matmul_strips", _SUM_OF_FOUR, "sum{{ 4 * quad + lane }}"), _always),
        ("Staged", _halved("matmul_staged", "* b{{ d }}_{{ j }};", "sum{{ 4 * i + lane }}_{{ j }}"), _always),
        ("PackedMatMulTiled", _halved("packed_matmul", "* weights) * scale;", "sums{{ row }}"), _always),
        ("PackedMatVec", _halved("packed_matmul", "* weights) * scale;", "sums{{ row }}"), _always),
        ("Reduce", _halved("reduce", "step_total(first + at));", "own"), _with("how", "sum")),
        ("Softmax", _halved("softmax", "own_peak = raised;", "own_sum"), _always),
        (
            "Normalize",
            _halved("normalize", "squares += change * (value - own_mean);", "squares"),
            _with("centred", True),
        ),
        ("Scan", _halved("scan", "running = next;", "running"), _with("combine", "add")),
        ("Pool", _halved("pooling", "result += value;", "result"), _with("how", "mean")),
    ],
}
