"""ONNX's own node tests, at ONNX's own tolerances.

GPUCONFORM_NODE_TESTS=bare,dawn runs them in other configurations than the default one.
"""

import contextlib
import functools
import os
import warnings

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

FEWEST_PASSES = 1900
MOST_DISPUTED = 10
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
def test_node_tests_pass_or_are_refused(node_tests, configuration):
    context = Context(**CONFIGURATIONS[configuration.strip()])
    tally = {outcome: [] for outcome in ("passed", "refused", "disputed", "wrong")}
    for test in node_tests:
        outcome, detail = outcome_of(test, context)
        tally[outcome].append(f"{outcome} {test.name}: {' '.join(str(detail).split())[:240]}")
    print(context.device.adapter.summary, {outcome: len(tests) for outcome, tests in tally.items()})
    print(*tally["refused"], *tally["disputed"], *tally["wrong"], sep="\n")
    assert not tally["wrong"]
    assert len(tally["disputed"]) <= MOST_DISPUTED
    assert len(tally["passed"]) >= FEWEST_PASSES
