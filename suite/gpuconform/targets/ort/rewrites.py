"""The rewrites of onnxruntime's optimiser, by the names that `disabled_optimizers` takes."""

from collections.abc import Iterable

from gpuconform.core.configuration import Options
from gpuconform.targets.optimizer import Optimizer
from gpuconform.targets.ort.options import DISABLED_REWRITES, LAYOUT

_LAYOUT = "LayoutTransformation"
"""The change to channels last. It has no name of its own, and only the layout option turns it off."""
_FUSIONS = (
    *("MatMulNBitsMlpFusion", "MatMulNBitsQkvFusion", "MatMulNBitsQLoRAFusion", "MatMulNBitsFusion"),
    *("GroupQueryAttentionPreNormFusion", "GroupQueryAttentionFusion", "GqaValueLayoutTransformer"),
    *("AttentionFusion", "EmbedLayerNormFusion", "BiasSkipLayerNormFusion", "SkipLayerNormFusion"),
    *("SwiGluFusion", "MatMulActivationFusion", "GemmActivationFusion", "ConvAddActivationFusion"),
    *("ConvActivationFusion", "BiasGeluFusion", "BiasSoftmaxFusion", "BiasDropoutFusion", "FastGeluFusion"),
    *("QuickGeluFusion", "GeluFusion", "SimplifiedLayerNormFusion"),
    *("LayerNormFusion", "MatMulScaleFusion", "MatmulTransposeFusion"),
    *("MatMulIntegerToFloatFusion", "DynamicQuantizeMatMulFusion", "DQMatMulNBitsFusion"),
    *("GatherSliceToSplitFusion", "GatherToSliceFusion", "SliceConcatToSpaceToDepthFusion"),
    *("NchwcTransformer", "NhwcTransformer", "FuseFp16InitializerToFp32NodeTransformer"),
    *("ClipQuantRewrite", "ReluQuantRewrite", "QDQSelectorActionTransformer", "QDQS8ToU8Transformer"),
    *("QDQFinalCleanupTransformer", "DoubleQDQPairsRemover", "WeightBiasQuantization"),
    *(
        "QDQPropagationTransformer",
        "GemmSumFusion",
        "GemmTransposeFusion",
        "MatMul_BatchNormalization_Fusion",
    ),
    *("MatMulAddFusion", "ConvAddFusion", "ConvMulFusion", "ConvBNFusion", "Pad_Fusion", "DivMulFusion"),
    *("FuseReluClip", "NotWhereFusion", "LabelEncoderFusion", "ReshapeFusion"),
)
_CLEAN_UPS = (
    *("PreShapeNodeElimination", "NoopElimination", "EliminateSlice", "ExpandElimination"),
    *("UnsqueezeElimination", "CastChainElimination", "CastElimination", "EliminateDropout"),
    *("EliminateIdentity", "CommonSubexpressionElimination", "ConstantSharing", "ConstantFolding"),
)
_RUN_SEVERAL_TIMES = {
    "GeluFusion": ("GeluFusionL1", "GeluFusionL2"),
    "LayerNormFusion": ("LayerNormFusionL1", "LayerNormFusionL2"),
    "TransposeOptimizer": ("TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider", _LAYOUT),
}


def _without(rewrites: Iterable[str]) -> Options:
    names = [name for rewrite in rewrites for name in _RUN_SEVERAL_TIMES.get(rewrite, [rewrite])]
    return {DISABLED_REWRITES: " ".join(names)} | ({LAYOUT: "NCHW"} if _LAYOUT in names else {})


OPTIMIZER = Optimizer(
    "gpuconform.targets.ort.optimizing:Optimizing",
    (*_FUSIONS, _LAYOUT, "TransposeOptimizer", *_CLEAN_UPS),
    _without,
)
