"""DFT and STFT."""

from gpuconform_ref.dtypes import F32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import elementwise
from gpuconform_ref.kernels.fourier import fourier
from gpuconform_ref.registry import Node, op
from gpuconform_ref.tensor import Tensor, ints


@op
def DFT(
    x: Tensor,
    dft_length: Tensor | None = None,
    axis_input: Tensor | None = None,
    *,
    node: Node,
    axis: int = 1,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    axis = x.axis(_scalar(axis_input, -2) if node.opset >= 20 else axis)
    require(axis < x.rank - 1, "the last axis holds the real and imaginary parts, and is not a signal")
    _check_parts(x, inverse, onesided)
    length = _scalar(dft_length, 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis])
    require(length > 0, f"the length is {length}")
    y = fourier(x.move_axis(axis, -2), length, x.dtype, inverse=bool(inverse), onesided=bool(onesided))
    return y.move_axis(-2, axis)


@op
def STFT(
    signal: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    require(signal.rank == 3, f"the signal has rank {signal.rank}, not 3")
    _check_parts(signal, 0, onesided)
    (batch, samples, parts), (per_batch, per_sample, per_part) = signal.shape, signal.strides
    step, length = _scalar(frame_step, 0), _scalar(frame_length, window.size if window else samples)
    require(step > 0 and 0 < length <= samples, f"no frames of {length} by steps of {step} fit {samples}")
    frames = signal.view(
        (batch, (samples - length) // step + 1, length, parts),
        (per_batch, step * per_sample, per_sample, per_part),
    )
    if window:
        require(window.shape == (length,), f"the window has shape {list(window.shape)}, not [{length}]")
        frames = elementwise("x * window", F32, x=frames, window=window[:, None])
    return fourier(frames, length, signal.dtype, inverse=False, onesided=bool(onesided))


def _scalar(value: Tensor | None, default: int) -> int:
    require(value is None or value.size == 1, "a length, step or axis is not a scalar")
    return ints(value)[0] if value else default


def _check_parts(x: Tensor, inverse: int, onesided: int) -> None:
    allowed = [2 if inverse else 1] if onesided else [1, 2]
    require(x.shape[-1] in allowed, f"the last axis has extent {x.shape[-1]}, which is not in {allowed}")
