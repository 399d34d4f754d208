"""Where the two oracles disagree: which of them is wrong, and why.

Where `onnx.reference` is wrong about a whole op, a definition in `gpuconform_cases.standard` replaces it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuconform.numerics.graph import Call
from gpuconform_cases.standard.sampling import resize_targets


@dataclass(frozen=True)
class Settlement:
    op: str
    holds: Callable[[Call], object]
    reason: str


def _resizes_to_the_same_shape(call: Call) -> bool:
    shape = call.shape(0)
    extents = [shape[axis] for axis in call.attribute("axes", range(len(shape)))]
    scales = call.input(2 if call.node.opset >= 11 else 1)
    targets = resize_targets(
        extents, scales, call.input(3), call.attribute("keep_aspect_ratio_policy", "stretch")
    )
    return extents == [length for length, _ in targets]


CPU_IS_WRONG = (
    Settlement(
        "Resize",
        lambda call: (
            min(call.attribute("axes", [0])) < 0
            and call.attribute("keep_aspect_ratio_policy", "stretch") != "stretch"
        ),
        "a negative axis counts from the back, but the CPU leaves it unresized under an aspect ratio policy",
    ),
    Settlement(
        "Resize",
        _resizes_to_the_same_shape,
        "positions follow from the scales and the roi, but the CPU copies its input if the shape stays",
    ),
    *(
        Settlement(
            pool,
            lambda call: (
                call.attribute("auto_pad", "").startswith("SAME")
                and max(call.attribute("dilations", [1])) > 1
            ),
            "SAME padding covers the dilated kernel, but the CPU pads for the plain one",
        )
        for pool in ("AveragePool", "MaxPool", "LpPool")
    ),
    *(
        Settlement(
            scatter,
            lambda call: call.attribute("reduction") == "mean",
            "the CPU does not know the reduction mean, and overwrites",
        )
        for scatter in ("ScatterND", "ScatterElements")
    ),
    Settlement("LRN", lambda call: True, "the CPU's sliding sum of squares cancels after a large value"),
    Settlement("MeanVarianceNormalization", lambda call: True, "the CPU's one-pass variance cancels"),
    Settlement(
        "DFT",
        lambda call: call.attribute("inverse") and call.attribute("onesided") and call.input(1) is not None,
        "dft_length is the length of the real signal, but the CPU cuts or pads the half spectrum wrongly",
    ),
    Settlement(
        "DFT",
        lambda call: max(call.shape(0)) > 1024,
        "the CPU's transform of a long signal loses digits that a plain sum in f32 keeps",
    ),
    Settlement(
        "com.microsoft.MatMulNBits",
        lambda call: call.input(3) is not None and call.input(4) is not None,
        "zero points apply with g_idx too, but the CPU then ignores packed ones",
    ),
    Settlement(
        "com.microsoft.MatMulBnb4",
        lambda call: not call.attribute("transB", 1),
        "transB says whether B is transposed, but the CPU always transposes it",
    ),
    Settlement(
        "com.microsoft.QMoE",
        lambda call: not call.attribute("normalize_routing_weights"),
        "the CPU normalises the routing weights even when normalize_routing_weights is 0",
    ),
    Settlement(
        "com.microsoft.QMoE",
        lambda call: call.attribute("expert_weight_bits") == 2,
        "the CPU's product of 2-bit weights is an approximation at some sizes, about 0.5% off",
    ),
)

NUMPY_IS_WRONG = (
    Settlement(
        "ai.onnx.ml.TreeEnsemble",
        lambda call: call.attribute("aggregate_function", 1) > 1,
        "a target that no leaf feeds is 0, but onnx.reference leaves it at the infinity that it starts from",
    ),
)


def applies(settlements: Sequence[Settlement], call: Call) -> bool:
    return any(settlement.op == call.node.name and settlement.holds(call) for settlement in settlements)
