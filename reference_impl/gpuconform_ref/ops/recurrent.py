"""RNN, GRU and LSTM: one loop over time and directions, and a cell for each. The state is kept in f32."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gpuconform_ref.dtypes import F32
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.activations import ACTIVATIONS, activate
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

    def recur(self, h: Tensor, gates: int | slice = slice(None)) -> Tensor:
        return matmul(h, self.weights[gates], bias=self.biases[gates])

    def activate(self, which: int, x: Tensor) -> Tensor:
        name, parameters = self.activations[which]
        return activate(name, x, *parameters)

    def gate(self, which: int, expression: str, **operands: Tensor) -> Tensor:
        x = elementwise(expression, F32, **operands)
        return self.activate(which, x if self.clip is None else activate("Clip", x, -self.clip, self.clip))


Cell = Callable[[_Layer, Tensor, list[Tensor]], list[Tensor]]
"""From a step's projected input, [gate, batch, hidden], and the states to the next states."""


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
    def cell(layer: _Layer, given: Tensor, states: list[Tensor]) -> list[Tensor]:
        return [layer.gate(0, "x + r", x=given[0], r=layer.recur(states[0], 0))]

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
    def cell(layer: _Layer, given: Tensor, states: list[Tensor]) -> list[Tensor]:
        (h,) = states
        gates = layer.gate(0, "x + r", x=given[:2], r=layer.recur(h, slice(2)))
        if linear_before_reset:
            new = layer.gate(1, "x + keep * r", x=given[2], keep=gates[1], r=layer.recur(h, 2))
        else:
            kept = elementwise("keep * h", keep=gates[1], h=h)
            new = layer.gate(1, "x + r", x=given[2], r=layer.recur(kept, 2))
        return [elementwise("opaque(1.0 - z) * n + z * h", z=gates[0], n=new, h=h)]

    return _unroll(
        cell, 3, ["Sigmoid", "Tanh"], x, w, r, b, sequence_lens, [initial_h], _Options.of(attributes)
    )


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
    def cell(layer: _Layer, given: Tensor, states: list[Tensor]) -> list[Tensor]:
        h, c = states
        recurred = layer.recur(h)
        peepholes = p[layer.index].reshape(3, h.shape[1]) if p else full([3], 0, F32)

        def gate(n: int, seen: Tensor) -> Tensor:
            return layer.gate(0, "x + r + p * c", x=given[n], r=recurred[n], p=peepholes[n], c=seen)

        admit = gate(0, c)
        keep = elementwise("1.0 - x", x=admit) if input_forget else gate(2, c)
        new = layer.gate(1, "x + r", x=given[3], r=recurred[3])
        c = elementwise("keep * c + admit * n", keep=keep, c=c, admit=admit, n=new)
        return [elementwise("o * y", o=gate(1, c), y=layer.activate(2, c)), c]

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
) -> list[Tensor]:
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
        projected = matmul(x[:, None], inward, F32, bias=biases[index, 0])
        states = [cast(state[index], F32) if state else full((batch, hidden), 0, F32) for state in initial]
        for t in reversed(range(steps)) if backward else range(steps):
            stepped = cell(layer, projected[t], states)
            copy(_while_running(t, lengths, stepped[0], full([], 0, F32)), y[t, index])
            states = [_while_running(t, lengths, new, old) for new, old in zip(stepped, states, strict=True)]
        for final, state in zip(finals, states, strict=True):
            # ONNX leaves the final state of an empty sequence open; ONNX Runtime makes it zero.
            copy(_while_running(0, lengths, state, full([], 0, F32)), final[index])
    if options.layout:
        return [y.move_axis(2, 0), *(final.move_axis(1, 0) for final in finals)]
    return [y, *finals]


def _while_running(t: int, lengths: Tensor | None, running: Tensor, ended: Tensor) -> Tensor:
    if not lengths:
        return running
    return elementwise("select(b, a, i32(t) < n)", a=running, b=ended, n=lengths[:, None], t=t)
