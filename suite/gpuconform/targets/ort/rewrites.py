"""The rewrites of onnxruntime's optimiser, by the names that `disabled_optimizers` takes."""

import re
from collections.abc import Iterable

from gpuconform.core.configuration import Options
from gpuconform.targets.optimizer import Optimizer
from gpuconform.targets.ort.options import DISABLED_REWRITES, LAYOUT

LAYOUT_CHANGE = "LayoutTransformation"
"""The change to channels last. It has no name of its own, and only the layout option turns it off."""
_FUSIONS = (
    *("MatMulNBitsMlpFusion", "MatMulNBitsQkvFusion", "MatMulNBitsQLoRAFusion", "MatMulNBitsFusion"),
    *("GroupQueryAttentionPreNormFusion", "GroupQueryAttentionFusion", "GqaValueLayoutTransformer"),
    *("AttentionFusion", "EmbedLayerNormFusion", "BiasSkipLayerNormFusion", "SkipLayerNormFusion"),
    *("SwiGluFusion", "MatMulActivationFusion", "GemmActivationFusion", "ConvAddActivationFusion"),
    *("ConvActivationFusion", "BiasGeluFusion", "BiasSoftmaxFusion", "BiasDropoutFusion", "FastGeluFusion"),
    *("QuickGeluFusion", "GeluFusion", "SimplifiedLayerNormFusion", "LayerNormFusion"),
    *("MatMulScaleFusion", "MatmulTransposeFusion", "MatMulAddFusion", "ReshapeFusion"),
    *("MatMulIntegerToFloatFusion", "DynamicQuantizeMatMulFusion", "DQMatMulNBitsFusion"),
    *("GatherSliceToSplitFusion", "GatherToSliceFusion", "SliceConcatToSpaceToDepthFusion"),
    *("NchwcTransformer", "NhwcTransformer", "FuseFp16InitializerToFp32NodeTransformer"),
    *("QDQSelectorActionTransformer", "QDQS8ToU8Transformer", "QDQFinalCleanupTransformer"),
    *("DoubleQDQPairsRemover", "WeightBiasQuantization", "WhereDummyDq", "QDQPropagationTransformer"),
)
RULES = {
    "ClipQuantRewrite": {"Clip", "QuantizeLinear"},
    "ReluQuantRewrite": {"Relu", "QuantizeLinear"},
    "GemmSumFusion": {"Sum"},
    "GemmTransposeFusion": {"Transpose"},
    "MatMul_BatchNormalization_Fusion": {"MatMul", "BatchNormalization"},
    "ConvAddFusion": {"Conv", "Add"},
    "ConvMulFusion": {"Conv", "Mul"},
    "ConvBNFusion": {"Conv", "BatchNormalization"},
    "Pad_Fusion": {"Pad"},
    "DivMulFusion": {"Div", "Mul"},
    "FuseReluClip": {"Relu", "Clip"},
    "NotWhereFusion": {"Not", "Where"},
    "LabelEncoderFusion": {"LabelEncoder"},
    "PreShapeNodeElimination": {"Shape"},
    "NoopElimination": set(),
    "EliminateSlice": {"Slice"},
    "ExpandElimination": {"Expand"},
    "UnsqueezeElimination": {"Unsqueeze"},
    "CastChainElimination": {"Cast"},
    "CastElimination": {"Cast"},
    "EliminateDropout": {"Dropout"},
    "EliminateIdentity": {"Identity"},
}
"""The rewrites that the log does not name one by one, each with the ops that a graph needs for it."""
_CLEAN_UPS = ("CommonSubexpressionElimination", "ConstantSharing", "ConstantFolding")
_RUN_SEVERAL_TIMES = {
    "GeluFusion": ("GeluFusionL1", "GeluFusionL2"),
    "LayerNormFusion": ("LayerNormFusionL1", "LayerNormFusionL2"),
    "TransposeOptimizer": ("TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider", LAYOUT_CHANGE),
}
_MODIFIED = re.compile(r"GraphTransformer (\w+) modified: 1")


def _without(rewrites: Iterable[str]) -> Options:
    names = [name for rewrite in rewrites for name in _RUN_SEVERAL_TIMES.get(rewrite, [rewrite])]
    return {DISABLED_REWRITES: " ".join(names)} | ({LAYOUT: "NCHW"} if LAYOUT_CHANGE in names else {})


def in_log(log: str) -> list[str]:
    """The transformers that changed a model, in order. Those that apply `RULES` are among them."""
    whole = {name: rewrite for rewrite, names in _RUN_SEVERAL_TIMES.items() for name in names}
    return list(dict.fromkeys(whole.get(name, name) for name in _MODIFIED.findall(log)))


OPTIMIZER = Optimizer(
    "gpuconform.targets.ort.optimizing:Optimizing",
    (*_FUSIONS, *RULES, LAYOUT_CHANGE, "TransposeOptimizer", *_CLEAN_UPS),
    _without,
)
