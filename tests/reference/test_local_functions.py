import numpy as np
import pytest

from gpuconform_ref import backend
from gpuconform_ref.errors import InvalidModel
from gpuconform_ref.runtime.context import Context
from reference_helpers import parse_model

X = np.float32([[1, 2, 3]])


def function(text, opset=21, overload=""):
    return f'<domain: "own", overload: "{overload}", opset_import: ["": {opset}, "own": 1]> {text}'


def run(nodes, *functions):
    model = parse_model("\n".join([f"g (float[1, 3] x) => (float[] y) {{ {nodes} }}", *functions]))
    model.opset_import.add(domain="own", version=1)
    return backend.run_model(model, X, context=Context())[0].tolist()


TWICE = function("Twice <along: int = 0> (x) => (y) { y = Concat<axis: int = @along>(x, x) }")


def test_attributes_are_bound_for_each_call_and_have_defaults():
    assert run("wide = own.Twice<along = 1>(x)  y = own.Twice(wide)", TWICE) == np.tile(X, (2, 2)).tolist()


@pytest.mark.parametrize(("attribute", "repeats"), [("<way = 1>", (1, 2)), ("", (2, 1))])
def test_a_nested_function_gets_its_callers_attribute_or_its_own_default(attribute, repeats):
    outer = function("Outer <way> (a) => (b) { y = Add(a, a)  b = own.Twice<along: int = @way>(y) }")
    assert run(f"y = own.Outer{attribute}(x)", outer, TWICE) == np.tile(2 * X, repeats).tolist()


def test_a_function_follows_its_own_opset():
    # From opset 13 on, this Softmax would run along axis 0 alone and give ones.
    old = function("Old (a) => (b) { c = Softmax<axis = 0>(a)  b = Squeeze<axes = [0]>(c) }", opset=11)
    np.testing.assert_allclose(run("y = own.Old(x)", old), np.exp(X[0]) / np.exp(X).sum(), rtol=1e-5)


def test_inputs_and_outputs_may_be_omitted():
    padded = function(
        "Padded (a, fill) => (same, b) { same = Identity(a)"
        "  pads = Constant<value_ints = [0, 1, 0, 0]>()  b = Pad(a, pads, fill) }"
    )
    assert run('"", y = own.Padded(x)', padded) == [[0, 1, 2, 3]]


def test_a_function_is_called_from_a_subgraph():
    branch = "() => (float[] r) { r = own.Twice(x) }"
    choice = (
        f"c = Constant<value = bool {{1}}>()  y = If(c) <then_branch = a {branch}, else_branch = b {branch}>"
    )
    assert run(choice, TWICE) == np.tile(X, (2, 1)).tolist()


def test_overloads_are_told_apart():
    bodies = [function(f"F (a) => (b) {{ b = {op}(a, a) }}", overload=op) for op in ("Add", "Mul")]
    assert run("s = own.F:Add(x)  y = own.F:Mul(s)", *bodies) == (4 * X * X).tolist()


@pytest.mark.parametrize(
    ("nodes", "problem"),
    [
        ("y = own.Twice<along = 5>(x)", "Twice node 'y': Concat node 'y': axis 5"),
        ("y = own.Twice<across = 1>(x)", "no attribute 'across'"),
        ("y = own.Twice(x, x)", "only 1 inputs"),
    ],
)
def test_a_wrong_call_is_refused(nodes, problem):
    with pytest.raises(InvalidModel, match=problem):
        run(nodes, TWICE)


def test_recursion_is_refused():
    pair = [function(f"{a} (x) => (y) {{ y = own.{b}(x) }}") for a, b in ("AB", "BA")]
    with pytest.raises(InvalidModel, match="calls itself"):
        run("y = own.A(x)", *pair)
