"""The short convolutions of linear-attention models, which hand their last samples on as a state."""

import math

from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.causal_conv import convolve_causally, reach_of
from gpuconform_ref.kernels.elementwise import concatenate, copy
from gpuconform_ref.kernels.ragged import Requests, check_capture
from gpuconform_ref.ops.linear_attention import newest_state, zero_states
from gpuconform_ref.registry import MICROSOFT, Results, Unused, op, op_in
from gpuconform_ref.tensor import Tensor


@op
@op_in(MICROSOFT)
def CausalConvWithState(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past_state: Tensor | None = None,
    *,
    activation: str = "none",
    channels_last: int = 0,
    dilation: int = 1,
    input_channel_offset: int = 0,
    input_channels: int = 0,
    ndim: int = 1,
    state_channels_last: int = -1,
    state_length: int = 0,
    state_update_capacity: int = 0,
    state_window: int = 0,
) -> Results:
    if ndim != 1:
        raise Unsupported(f"a convolution over {ndim} axes is not implemented")
    require(x.rank == 3 or (channels_last and x.rank > 3), f"the input has rank {x.rank}")
    # Until the results are handed back, steps come before channels.
    steps = x if channels_last else x.move_axis(1, 2)
    if input_channels or input_channel_offset:
        steps = steps[..., input_channel_offset:][..., : input_channels or None]
    (batch, length, *features), held = steps.shape, state_length or reach_of(weight, dilation)
    channels, requests = math.prod(features), Requests.even(batch, length)
    state_axis = 1 if (channels_last if state_channels_last < 0 else state_channels_last) else 2
    shape = (batch, held, *features) if state_axis == 1 else (batch, channels, held)
    past = newest_state(past_state, state_window, shape, x.dtype).move_axis(state_axis, 1)

    signal = steps.reshape(requests.tokens, channels) if channels_last else steps.move_axis(1, 2)
    history = past.reshape(batch, held, channels).move_axis(1, 2)
    y = convolve_causally(signal, requests, history, weight, bias, dilation, activation)

    def state_after(end: int) -> Tensor:
        parts = past[:, end:], steps[:, max(end - held, 0) : end]
        return concatenate([part.move_axis(1, state_axis) for part in parts], state_axis)

    if state_window:
        present = zero_states(state_window, shape, x.dtype)
        for back in range(min(state_window, length)):
            copy(state_after(length - back), present[-1 - back])
    else:
        present = state_after(length)
    captured = requests.run(signal, 0, state_update_capacity) if state_update_capacity else None
    return y.reshape(*steps.shape) if channels_last else y, present, captured


@op_in(MICROSOFT)
def VarlenCausalConvWithState(
    x: Tensor,
    weight: Tensor,
    cumulative_sequence_length: Tensor,
    bias: Tensor | None,
    initial_state: Tensor,
    capture_count: Tensor | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
    state_update_capacity: int = 0,
    # These two concern only the inputs that follow `capture_count`, which are refused.
    delta_offset: Unused[int] = 0,
    group_size: Unused[int] = 1,
) -> Results:
    require(x.rank == 2, f"the input has rank {x.rank}, not 2")
    check_capture(state_update_capacity, capture_count)
    requests = Requests.between(cumulative_sequence_length, x.shape[0])
    y = convolve_causally(x, requests, initial_state, weight, bias, dilation, activation)
    final = requests.newest(x, initial_state.move_axis(2, 1)).move_axis(1, 2)
    return y, final, requests.run(x, 0, state_update_capacity, limit=capture_count)
