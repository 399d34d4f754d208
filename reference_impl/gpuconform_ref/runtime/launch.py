"""Binds tensors to a kernel and dispatches it."""

from collections.abc import Collection, Mapping

from gpuconform_ref.dtypes import F16
from gpuconform_ref.errors import MissingCapability
from gpuconform_ref.runtime.commands import Binding, Command
from gpuconform_ref.runtime.context import Context, Dispatch, active, recording
from gpuconform_ref.runtime.grid import fold
from gpuconform_ref.runtime.spec import Kernel, Operand, ShaderSpec
from gpuconform_ref.runtime.uniforms import Uniform, form_of
from gpuconform_ref.runtime.view import View

_THREADS_THAT_FILL_A_CPU = 2048
_MOST_TURNS = 16
_LANES_OF_A_CPU = 8


def vector_width(extent: int, *stored: View) -> int:
    """4 if a kernel may walk `extent` four at a time and write `stored` as whole vectors, else 1."""
    fits = extent % 4 == 0 and all(_holds_vectors(tensor) for tensor in stored)
    return 4 if fits and "vec4" in active().features else 1


def launch(
    kernel: Kernel,
    inputs: Mapping[str, View | None],
    outputs: Mapping[str, View | None],
    uniforms: Mapping[str, Uniform] | None = None,
    *,
    threads: int | None = None,
    workgroups: int | None = None,
    vectors: Collection[str] = (),
) -> None:
    """Run the template's `each` on `threads` indices, or its `each_group` on `workgroups`.

    An operand that is None is left out. `vectors` names the operands that the template reads or writes
    four elements at a time; they are bound as vectors where their layout allows.
    """
    count = threads if workgroups is None else workgroups
    if not count:
        return
    context = active()
    turns = 1 if workgroups else _turns(count)
    share = kernel.workgroup_size * turns
    # lavapipe runs a long loop about twice as fast if the workgroup is a single vector.
    size = _LANES_OF_A_CPU if turns > 1 else kernel.workgroup_size
    groups = workgroups or -(-count // share)
    # The fourth word of `launch` stays zero: `opaque` in scalar/floats.wgsl relies on that.
    values: dict[str, Uniform] = {"launch": (0, groups, count), "share": share, **(uniforms or {})}
    # A power of two, so that the shader finds a segment with a shift.
    segment_bytes = 1 << (context.limits["max-storage-buffer-binding-size"].bit_length() - 1)
    operands: list[Operand] = []
    bindings: list[Binding] = []
    for name, tensor in {**inputs, **outputs}.items():
        if tensor is None:
            continue
        segments = _segments(tensor, segment_bytes)
        bindings += segments
        walk = tensor.walk
        if not walk.is_dense:
            values[f"{name}_walk"] = walk
        width = 4 if name in vectors and _holds_vectors(tensor) else 1
        # A software driver loads a vector scalar by scalar, so two words are quicker than four halves.
        prefers_words = context.is_software and width == 4 and name not in outputs
        operands.append(
            Operand(
                name,
                tensor.dtype,
                writable=name in outputs,
                strided=not walk.is_dense,
                width=width,
                native_f16=tensor.dtype is F16 and "f16" in context.features and not prefers_words,
                segments=len(segments),
            )
        )
    if len(bindings) > (most := context.limits["max-storage-buffers-per-shader-stage"]):
        raise MissingCapability(f"its tensors span {len(bindings)} bindings, and the device has {most}")
    layout = tuple((name, form_of(value, is_hot=name.endswith("_walk"))) for name, value in values.items())
    spec = ShaderSpec(
        kernel, tuple(operands), layout, size, workgroups is not None, segment_bytes, context.dialect
    )
    commands = _dispatch(context, spec, bindings, values, groups, count)
    if recorder := recording():
        read, written = ([x.storage for x in side.values() if x] for side in (inputs, outputs))
        recorder.add(commands, read, written)


def _dispatch(
    context: Context,
    spec: ShaderSpec,
    bindings: list[Binding],
    values: dict[str, Uniform],
    groups: int,
    count: int,
) -> list[Command]:
    pipeline, commands = context.pipelines.get(spec), []
    for first, grid in fold(groups, context.limits["max-compute-workgroups-per-dimension"]):
        packed = context.parts.pack_uniforms(spec, values | {"launch": (first, groups, count)})
        commands.append(Command(pipeline, bindings, packed, grid))
        context.commands.dispatch(commands[-1])
        if context.trace is not None:
            context.trace.append(Dispatch(pipeline, grid))
    return commands


def _turns(threads: int) -> int:
    """How many workgroups' indices one takes. On a CPU, starting a thread costs as much as a short `each`."""
    return min(max(threads // _THREADS_THAT_FILL_A_CPU, 1), _MOST_TURNS) if active().is_software else 1


def _holds_vectors(tensor: View) -> bool:
    return 8 <= tensor.dtype.bits <= 32 and tensor.walk.is_aligned(4)


def _segments(tensor: View, segment_bytes: int) -> list[Binding]:
    buffer, size = tensor.storage.buffer(), tensor.storage.size
    return [(buffer, start, min(segment_bytes, size - start)) for start in range(0, size, segment_bytes)]
