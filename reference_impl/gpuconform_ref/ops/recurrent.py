"""RNN, GRU and LSTM: one loop over time and directions, and a cell for each. The state is kept in f32."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuconform_ref.dtypes import F32, U32
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.activations import ACTIVATIONS, spell
from gpuconform_ref.kernels.elementwise import cast, copy, elementwise, full
from gpuconform_ref.kernels.matmul import matmul
from gpuconform_ref.registry import Results, op
from gpuconform_ref.tensor import Tensor, ints

_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_SPELLINGS = {name.lower(): name for name in ACTIVATIONS}


@dataclass(frozen=True)
class _Layer:
    """One direction's share of the parameters. The first axis of its tensors is the gate."""

    index: int
    weights: Tensor
    biases: Tensor
    activations: Sequence[tuple[str, list[float | None]]]
    clip: float | None
    numbers: dict[str, float] = field(default_factory=dict)
    """Those that the WGSL from `activate` and `gate` names."""

    def recur(self, h: Tensor, gates: int | slice, added: Tensor) -> Tensor:
        return matmul(h, self.weights[gates], bias=added[gates])

    def activate(self, which: int, x: str) -> str:
        return self._applied(*self.activations[which], x, str(which))

    def gate(self, which: int, x: str) -> str:
        return self.activate(
            which, x if self.clip is None else self._applied("Clip", [-self.clip, self.clip], x, "_clip")
        )

    def evaluate(self, expression: str, into: Tensor | None = None, **operands: Tensor | None) -> Tensor:
        named = {name: tensor for name, tensor in operands.items() if tensor}
        return elementwise(
            expression, into or F32, **named, **{n: v for n, v in self.numbers.items() if n in expression}
        )

    def _applied(self, name: str, parameters: Sequence[float | None], x: str, tag: str) -> str:
        expression, numbers = spell(name, parameters, f"opaque({x})", tag)
        self.numbers.update(numbers)
        return f"opaque({expression})"


Cell = Callable[[_Layer, Tensor, list[Tensor], Tensor], list[Tensor]]
"""From a step's projected input, [gate, batch, hidden], and the states to the next states.

It stores the hidden state in its last argument.
"""


@op
def RNN(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    **attributes: Any,
) -> Results:
    def cell(layer: _Layer, given: Tensor, states: list[Tensor], out: Tensor) -> list[Tensor]:
        return [layer.evaluate(layer.gate(0, "x"), out, x=layer.recur(states[0], 0, given))]

    return _unroll(cell, 1, ["Tanh"], x, w, r, b, sequence_lens, [initial_h], _Options.of(attributes))


@op
def GRU(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> Results:
    def cell(layer: _Layer, given: Tensor, states: list[Tensor], out: Tensor) -> list[Tensor]:
        (h,) = states
        gates, keep = layer.recur(h, slice(2), given), layer.gate(0, "reset")
        if linear_before_reset:
            new = layer.evaluate(
                f"x + {keep} * r", x=given[2], reset=gates[1], r=layer.recur(h, 2, layer.biases)
            )
        else:
            new = layer.recur(layer.evaluate(f"{keep} * h", reset=gates[1], h=h), 2, given)
        z = layer.gate(0, "z")
        blend = f"opaque(1.0 - {z}) * {layer.gate(1, 'n')} + {z} * h"
        return [layer.evaluate(blend, out, z=gates[0], n=new, h=h)]

    options, early = _Options.of(attributes), 2 if linear_before_reset else 3
    return _unroll(cell, 3, ["Sigmoid", "Tanh"], x, w, r, b, sequence_lens, [initial_h], options, early)


@op
def LSTM(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    p: Tensor | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> Results:
    def cell(layer: _Layer, given: Tensor, states: list[Tensor], out: Tensor) -> list[Tensor]:
        h, c = states
        sums = layer.recur(h, slice(None), given)
        peepholes = p and p[layer.index].reshape(3, h.shape[1])
        p0, p1, p2 = (peepholes and peepholes[n] for n in range(3))
        admit, show, forget = (layer.gate(0, f"s{n} + p{n} * c" if p else f"s{n}") for n in range(3))
        keep = f"opaque(1.0 - {admit})" if input_forget else forget
        stepped = f"{keep} * c + {admit} * {layer.gate(1, 's3')}"
        c = layer.evaluate(stepped, s0=sums[0], s2=sums[2], s3=sums[3], p0=p0, p2=p2, c=c)
        return [layer.evaluate(f"{show} * {layer.activate(2, 'c')}", out, s1=sums[1], p1=p1, c=c), c]

    require(not p or (p.rank, p.shape[:1]) == (2, w.shape[:1]), "P is not a row for each direction")
    defaults = ["Sigmoid", "Tanh", "Tanh"]
    return _unroll(
        cell, 4, defaults, x, w, r, b, sequence_lens, [initial_h, initial_c], _Options.of(attributes)
    )


@dataclass(frozen=True)
class _Options:
    """The attributes that the three ops share."""

    activation_alpha: Sequence[float] = ()
    activation_beta: Sequence[float] = ()
    activations: Sequence[str] = ()
    clip: float | None = None
    direction: str = "forward"
    hidden_size: int | None = None
    layout: int = 0

    @staticmethod
    def of(attributes: dict[str, Any]) -> "_Options":
        if unknown := attributes.keys() - vars(_Options()):
            raise Unsupported(f"attribute {min(unknown)!r} is not implemented")
        return _Options(**attributes)

    def functions(self, defaults: list[str]) -> Iterator[tuple[str, list[float | None]]]:
        """Each activation takes the next alpha and the next beta only if it has a use for them."""
        supplies = iter(self.activation_alpha), iter(self.activation_beta)
        for spelt in self.activations or defaults:
            name = _SPELLINGS.get(spelt.lower(), spelt)
            count = len(ACTIVATIONS[name].defaults) if name in ACTIVATIONS else 0
            yield name, [next(supply, None) for supply in supplies[:count]]


def _unroll(
    cell: Cell,
    gates: int,
    defaults: list[str],
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    initial: list[Tensor | None],
    options: _Options,
    early: int | None = None,
) -> list[Tensor]:
    """The first `early` gates, by default all, get their recurrent bias along with their input."""
    require(options.direction in _DIRECTIONS, f"direction is {options.direction!r}")
    require(x.rank == w.rank == r.rank == 3, "X, W and R must have rank 3")
    backwards = _DIRECTIONS[options.direction]
    if options.layout:
        x, initial = x.move_axis(1, 0), [state and state.move_axis(1, 0) for state in initial]
    (steps, batch, width), count, hidden = x.shape, len(backwards), options.hidden_size or r.shape[2]
    b = b or full((count, 2 * gates * hidden), 0, x.dtype)
    for name, given, shape in [
        ("W", w, (count, gates * hidden, width)),
        ("R", r, (count, gates * hidden, hidden)),
        ("B", b, (count, 2 * gates * hidden)),
        ("sequence_lens", lengths, (batch,)),
        *(("an initial state", state, (count, batch, hidden)) for state in initial),
    ]:
        require(not given or given.shape == shape, f"{name} does not have shape {list(shape)}")
    require(all(0 <= length <= steps for length in ints(lengths)), "a sequence length is out of range")
    functions = list(options.functions(defaults * count))
    require(len(functions) >= count * len(defaults), f"{count * len(defaults)} activations are needed")

    y = Tensor.empty((steps, count, batch, hidden), x.dtype)
    finals = [Tensor.empty((count, batch, hidden), x.dtype) for _ in initial]
    biases = cast(b, F32).reshape(count, 2, gates, 1, hidden)
    for index, backward in enumerate(backwards):
        weights = cast(r[index], F32).reshape(gates, hidden, hidden).move_axis(2, 1)
        layer = _Layer(index, weights, biases[index, 1], functions[index * len(defaults) :], options.clip)
        inward = w[index].reshape(gates, hidden, width).move_axis(2, 1)
        bias, (first, second) = copy(biases[index, 0]), (biases[index, side, :early] for side in range(2))
        elementwise("a + b", bias[:early], a=first, b=second)
        # All steps are the rows of one product for each gate.
        rows = matmul(x.reshape(steps * batch, width), inward, F32, bias=bias)
        projected = rows.reshape(gates, steps, batch, hidden).move_axis(1, 0)
        states = [cast(state[index], F32) if state else full((batch, hidden), 0, F32) for state in initial]
        # Even and odd steps lie apart, since a dispatch cannot read the buffer that it writes.
        shown = [y[parity::2, index] for parity in range(2)]
        history = [Tensor.empty(half.shape, F32) for half in shown]
        for t in reversed(range(steps)) if backward else range(steps):
            stepped = cell(layer, projected[t], states, history[t % 2][t // 2])
            states = [_while_running(t, lengths, new, old) for new, old in zip(stepped, states, strict=True)]
        for parity, half in enumerate(history):
            times = Tensor.of(range(parity, steps, 2), U32)[:, None, None]
            copy(_while_running(times, lengths, half, full([], 0, F32)), shown[parity])
        for final, state in zip(finals, states, strict=True):
            # ONNX leaves the final state of an empty sequence open; ONNX Runtime makes it zero.
            copy(_while_running(0, lengths, state, full([], 0, F32)), final[index])
    if options.layout:
        return [y.move_axis(2, 0), *(final.move_axis(1, 0) for final in finals)]
    return [y, *finals]


def _while_running(t: int | Tensor, lengths: Tensor | None, running: Tensor, ended: Tensor) -> Tensor:
    if not lengths:
        return running
    return elementwise("select(b, a, i32(t) < n)", a=running, b=ended, n=lengths[:, None], t=t)
