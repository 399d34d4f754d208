"""ONNX's own node tests, at ONNX's own tolerances.

GPUCONFORM_NODE_TESTS=bare,dawn runs them in other configurations than the default one.
"""

import contextlib
import functools
import os
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from gpuconform.oracle.nodewise import Nodewise
from gpuconform_ref import backend, dtypes
from gpuconform_ref.errors import Unsupported
from gpuconform_ref.runtime.context import Context
from reference_helpers import CONFIGURATIONS, run_on_cpu

# Every test that does not pass, under its reason. For these the reference raises Unsupported.
REFUSED = {
    "Training ops are not implemented": [
        "test_adagrad",
        "test_adagrad_multiple",
        "test_adam",
        "test_adam_multiple",
        "test_momentum",
        "test_momentum_multiple",
        "test_nesterov_momentum",
    ],
    "Its function body holds float64, which WGSL lacks": [
        "test_attention_local_window_gqa_rank4_mask_expanded",
        "test_mish_expanded_ver29",
        "test_reduce_log_sum_exp_empty_set_expanded",
        "test_reduce_log_sum_exp_empty_set_expanded_ver29",
        "test_reduce_log_sum_exp_float16_large_sum_expanded",
        "test_reduce_log_sum_exp_float16_large_sum_expanded_ver29",
        "test_selu_default_expanded_ver29",
        "test_selu_example_expanded_ver29",
        "test_selu_expanded_ver29",
        "test_softplus_example_expanded_ver29",
        "test_softplus_expanded_ver29",
    ],
    "DequantizePacked is not implemented": [
        "test_dequantizepacked_empty",
        "test_dequantizepacked_iq4_nl_float16",
        "test_dequantizepacked_mxfp4",
        "test_dequantizepacked_q4_0",
        "test_dequantizepacked_q5_1",
    ],
    "It drops elements at random": [
        "test_training_dropout",
        "test_training_dropout_default",
        "test_training_dropout_default_mask",
        "test_training_dropout_mask",
    ],
    "Image decoding is not implemented": [
        "test_image_decoder_decode_bmp_rgb",
        "test_image_decoder_decode_jpeg2k_rgb",
        "test_image_decoder_decode_jpeg_bgr",
        "test_image_decoder_decode_jpeg_grayscale",
        "test_image_decoder_decode_jpeg_rgb",
        "test_image_decoder_decode_png_rgb",
        "test_image_decoder_decode_pnm_rgb",
        "test_image_decoder_decode_tiff_rgb",
        "test_image_decoder_decode_webp_rgb",
    ],
    "Ops on optional values are not implemented": [
        "test_optional_get_element_tensor",
        "test_optional_has_element_empty_no_input_name_optional_input",
        "test_optional_has_element_empty_no_input_name_tensor_input",
        "test_optional_has_element_empty_no_input_optional_input",
        "test_optional_has_element_empty_no_input_tensor_input",
    ],
}
# For these it misses the stored output, and `has_backing` finds another evaluator that agrees with it.
DISPUTED = {
    "ONNX's evaluator works in f16 inside Softmax, and the reference rounds once": [
        "test_attention_4d_causal_fp16_expanded",
    ],
    "The stored mean also counts the taps that ceil_mode puts beyond the padding": [
        "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    ],
    "The stored output holds rounding noise where the exact result is zero": [
        "test_dft_inverse",
        "test_dft_inverse_opset19",
    ],
    "The body rounds a sum near 1 before it takes the logarithm, and the stored output does not": [
        "test_logsoftmax_small_log_probability_float16_axis_-1_expanded",
        "test_logsoftmax_small_log_probability_float16_axis_-1_expanded_ver18",
        "test_logsoftmax_small_log_probability_float16_axis_0_expanded",
        "test_logsoftmax_small_log_probability_float16_axis_0_expanded_ver18",
        "test_logsoftmax_small_log_probability_float16_axis_1_expanded",
        "test_logsoftmax_small_log_probability_float16_axis_1_expanded_ver18",
        "test_logsoftmax_small_log_probability_float32_axis_-1_expanded",
        "test_logsoftmax_small_log_probability_float32_axis_-1_expanded_ver18",
        "test_logsoftmax_small_log_probability_float32_axis_0_expanded",
        "test_logsoftmax_small_log_probability_float32_axis_0_expanded_ver18",
        "test_logsoftmax_small_log_probability_float32_axis_1_expanded",
        "test_logsoftmax_small_log_probability_float32_axis_1_expanded_ver18",
    ],
}
PINNED = {
    name: outcome
    for outcome, reasons in (("refused", REFUSED), ("disputed", DISPUTED))
    for names in reasons.values()
    for name in names
}

SUPPORTED_TYPES = {onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy) for dtype in dtypes.ALL}
RANDOM_OPS = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


def is_in_scope(test):
    graph = test.model.graph
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    return types <= SUPPORTED_TYPES and not RANDOM_OPS & {node.op_type for node in graph.node}


@pytest.fixture(scope="module")
def node_tests():
    # Building the expected outputs overflows and divides by zero on purpose.
    with warnings.catch_warnings(action="ignore"):
        return [test for test in load_model_tests(kind="node") if is_in_scope(test)]


def as_arrays(values):
    return [
        onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values
    ]


def agree(wanted, actual, test):
    Runner.assert_similar_outputs(wanted, actual, test.rtol, test.atol)


def has_backing(actual, feeds, test):
    """Whether float64 numpy, rounded after each node, or the CPU provider gives what the reference gave.

    A few expected outputs hold the rounding noise of the code that made them, or need more digits than the
    model's own intermediate types have.
    """
    for evaluate in (Nodewise(test.model, use_cpu=False).run, functools.partial(run_on_cpu, test.model)):
        with contextlib.suppress(Exception):
            agree(evaluate(feeds), actual, test)
            return True
    return False


def outcome_of(test, context):
    try:
        prepared = backend.prepare(test.model, context=context)
        ((inputs, outputs),) = test.data_sets
        feeds = dict(zip(prepared.model.inputs, as_arrays(inputs), strict=True))
        actual = prepared.run(feeds)
    except Unsupported as error:
        return "refused", error
    except Exception as error:
        return "wrong", repr(error)
    try:
        agree(as_arrays(outputs), actual, test)
    except AssertionError as error:
        return "disputed" if has_backing(actual, feeds, test) else "wrong", error
    return "passed", ""


@pytest.mark.parametrize("configuration", os.environ.get("GPUCONFORM_NODE_TESTS", "default").split(","))
def test_all_but_the_pinned_node_tests_pass(node_tests, configuration):
    context = Context(**CONFIGURATIONS[configuration.strip()])
    outcomes, surprises = {}, []
    for test in node_tests:
        outcome, detail = outcome_of(test, context)
        outcomes[test.name] = outcome
        if outcome != (due := PINNED.get(test.name, "passed")):
            surprises.append(f"{test.name}: {outcome}, not {due}. {' '.join(str(detail).split())[:240]}")
    surprises += [f"{name}: pinned, but there is no such test" for name in PINNED if name not in outcomes]
    print(context.device.adapter.summary, Counter(outcomes.values()))
    assert not surprises, "\n".join(surprises)
