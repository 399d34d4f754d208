"""RNN, GRU and LSTM."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, fixed, uniform

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_OPTIONAL = {"RNN": ["bh", "none"], "GRU": ["bh", "none", "b", "h"], "LSTM": ["bhcp", "none", *"bhcp", "bhc"]}
"""Which of the bias, the initial states and the peepholes are given."""
_OWN_FLAG = {"GRU": "linear_before_reset", "LSTM": "input_forget"}
_LENGTHS = {"none": None, "ragged": [3, 1, 2], "full": [3, 3, 3], "short": [2, 1, 2], "zero": [3, 0, 2]}
_DIRECTIONS = [None, "reverse", "bidirectional"]


def _layer(
    g: Graph,
    sizes: Shape = (3, 3, 5, 4),
    given: str = "bhc",
    lengths: list[int] | None = None,
    outputs: str = "yhc",
    dtype: str = "f32",
    spread: float = 1.0,
    **attributes: Any,
) -> list[Value]:
    """`sizes` are the steps, the batch, the features and the hidden size."""
    steps, batch, features, hidden = sizes
    count, rows = 1 + (attributes.get("direction") == "bidirectional"), _GATES[g.op] * hidden
    batch_first = attributes.get("layout")
    is_lstm = g.op == "LSTM"

    def drawn(shape: Shape, reach: float = 1.0) -> Value:
        return g.input(dtype, shape, uniform(-reach, reach))

    state = (batch, count, hidden) if batch_first else (count, batch, hidden)
    return g.nodes(
        g.op,
        [name in outputs for name in "yhc"[: 2 + is_lstm]],
        drawn((batch, steps, features) if batch_first else (steps, batch, features), 2 * spread),
        drawn((count, rows, features), features**-0.5),
        # Small enough that the recurrence forgets rounding errors, rather than amplifying them.
        drawn((count, rows, hidden), hidden**-0.5),
        drawn((count, 2 * rows), 0.5) if "b" in given else None,
        None if lengths is None else g.input("i32", [batch], fixed(lengths)),
        drawn(state) if "h" in given else None,
        drawn(state) if "c" in given and is_lstm else None,
        drawn((count, 3 * hidden)) if "p" in given else None,
        hidden_size=hidden,
        **attributes,
    )


@family(
    ["GRU", "LSTM"],
    bases=[{"direction": "bidirectional", "lengths": "ragged"}, {"direction": "reverse", "flag": 1}],
    direction=_DIRECTIONS,
    given=_OPTIONAL.__getitem__,
    lengths=_LENGTHS,
    outputs=lambda op: ["yhc", "y", "h", *(["c", "yc", "hc"] if op == "LSTM" else [])],
    flag=[None, 1],
    clip=[None, 0.5, 100.0],
    layout=[None, 1],
    opset=[14, 7, 22],
)
def options(
    g: Graph,
    direction: str | None,
    given: str,
    lengths: list[int] | None,
    outputs: str,
    flag: int | None,
    clip: float | None,
    layout: int | None,
) -> list[Value]:
    g.assume(g.opset >= 14 or not layout)
    # The final state of an empty sequence is not specified, unless it starts from zero.
    given = given if lengths is None or all(lengths) else given.replace("h", "").replace("c", "")
    attributes: dict[str, Any] = {
        "direction": direction,
        "clip": clip,
        "layout": layout,
        _OWN_FLAG[g.op]: flag,
    }
    return _layer(g, (3, 3, 5, 4), given, lengths, outputs, **attributes)


@family(
    ["GRU", "LSTM"],
    steps=[3, 1, 2, 20],
    batch=[2, 1, 5, 70],
    features=[5, 1, 4, 33],
    hidden=[4, 1, 3, 6, 17, 64, 65, 260],
    spread=[1, 100],
    dtype=sweeps.FLOATS,
    opset=[14],
)
def extents(
    g: Graph, steps: int, batch: int, features: int, hidden: int, spread: int, dtype: str
) -> list[Value]:
    return _layer(g, (steps, batch, features, hidden), dtype=dtype, spread=spread)


_FUNCTIONS: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
    "Relu": (lambda x: np.maximum(x, 0), ()),
    "Tanh": (np.tanh, ()),
    "Sigmoid": (lambda x: 0.5 + 0.5 * np.tanh(x / 2), ()),
    "Affine": (lambda x, a, b: a * x + b, (0.5, 0.25)),
    "LeakyRelu": (lambda x, a: np.where(x < 0, a * x, x), (0.25,)),
    "ThresholdedRelu": (lambda x, a: np.where(x > a, x, 0), (0.0,)),
    "ScaledTanh": (lambda x, a, b: a * np.tanh(b * x), (0.75, 1.5)),
    "HardSigmoid": (lambda x, a, b: np.clip(a * x + b, 0, 1), (0.375, 0.25)),
    "Elu": (lambda x, a: np.where(x < 0, a * np.expm1(np.minimum(x, 0)), x), (0.5,)),
    "Softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "Softplus": (lambda x: np.logaddexp(x, 0), ()),
}
"""Each activation, and the alpha and beta that the cases give it."""


@family(
    ["GRU", "LSTM"],
    function=list(_FUNCTIONS),
    place=[1, 0, -1],
    direction=_DIRECTIONS,
    opset=[14],
    const=[False],
)
def activations(g: Graph, function: str, place: int, direction: str | None) -> list[Value]:
    names = _DEFAULTS[g.op] * (1 + (direction == "bidirectional"))
    names[place] = function
    parameters = zip(("activation_alpha", "activation_beta"), _FUNCTIONS[function][1], strict=False)
    attributes: dict[str, Any] = {name: [value] for name, value in parameters}
    return _layer(g, direction=direction, activations=names, **attributes)


@family(
    "RNN",
    direction=_DIRECTIONS,
    given=_OPTIONAL["RNN"],
    lengths={name: _LENGTHS[name] for name in ("none", "ragged")},
    clip=[None, 0.5],
    hidden=[4, 33],
    opset=[14, 7],
)
def plain(
    g: Graph, direction: str | None, given: str, lengths: list[int] | None, clip: float | None, hidden: int
) -> list[Value]:
    return _layer(g, (3, 3, 5, hidden), given, lengths, direction=direction, clip=clip)


def _recurrent(op: str, *given: Array | None, **options: Any) -> list[Array]:
    """onnx.reference ignores most of these ops' attributes, so it cannot be their second opinion."""
    inputs = {place: value for place, value in enumerate(given) if value is not None}
    order = (1, 0, 2) if options.get("layout") else (0, 1, 2)
    x, w, r = inputs[0].transpose(order), inputs[1], inputs[2]
    (steps, batch, _), (count, rows, hidden) = x.shape, r.shape
    biases = inputs.get(3, np.zeros((count, 2 * rows))).reshape(count, 2, rows)
    lengths = inputs.get(4, np.full(batch, steps))
    h, c = (
        inputs[n].transpose(order).copy() if n in inputs else np.zeros((count, batch, hidden)) for n in (5, 6)
    )
    peepholes = inputs.get(7, np.zeros((count, 3 * hidden))).reshape(count, 3, hidden)
    functions = _functions(options.get("activations", _DEFAULTS[op] * count), options)
    y = np.zeros((steps, count, batch, hidden))
    for d in range(count):
        stride = -1 if d or options.get("direction") == "reverse" else 1
        own = functions[d * len(_DEFAULTS[op]) :]
        for b in range(batch):
            for t in range(lengths[b])[::stride]:
                inward = (w[d] @ x[t, b] + biases[d, 0]).reshape(-1, hidden)
                layer = (r[d].reshape(-1, hidden, hidden), biases[d, 1].reshape(-1, hidden), peepholes[d])
                h[d, b], c[d, b] = _step(op, inward, h[d, b], c[d, b], *layer, own, options)
                y[t, d, b] = h[d, b]
    return (
        [y.transpose(2, 0, 1, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)] if options.get("layout") else [y, h, c]
    )


def _functions(names: Sequence[str], options: dict[str, Any]) -> list[Callable[[Array], Any]]:
    supplies = [iter(options.get(name, ())) for name in ("activation_alpha", "activation_beta")]

    def bound(name: str) -> Callable[[Array], Any]:
        function, example = _FUNCTIONS[name]
        parameters = [next(supply) for supply in supplies[: len(example)]]
        return lambda x: function(x, *parameters)

    return [bound(name) for name in names]


def _step(
    op: str,
    x: Array,
    h: Array,
    c: Array,
    r: Array,
    bias: Array,
    peepholes: Array,
    functions: Sequence[Callable[[Array], Any]],
    options: dict[str, Any],
) -> tuple[Array, Array]:
    def gate(which: int, total: Array) -> Any:
        return functions[which](np.clip(total, -options.get("clip", np.inf), options.get("clip", np.inf)))

    recurred = r @ h + bias
    total = x + recurred
    if op == "RNN":
        return gate(0, total[0]), c
    if op == "GRU":
        update, reset = gate(0, total[:2])
        kept = reset * recurred[2] if options.get("linear_before_reset") else r[2] @ (reset * h) + bias[2]
        return (1 - update) * gate(1, x[2] + kept) + update * h, c
    admit = gate(0, total[0] + peepholes[0] * c)
    keep = 1 - admit if options.get("input_forget") else gate(0, total[2] + peepholes[2] * c)
    c = keep * c + admit * gate(1, total[3])
    return gate(0, total[1] + peepholes[1] * c) * functions[2](c), c


for _op in _GATES:
    defines(_op)(functools.partial(_recurrent, _op))
