"""The rules for named features, as a caller of the backend meets them."""

import numpy as np
import pytest

from gpuconform_ref import backend
from gpuconform_webgpu.adapters import best_adapter
from gpuconform_webgpu.errors import FeatureError
from reference_helpers import parse_model

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MODEL = parse_model("g (float16[8] x) => (float16[8] y) { y = Add(x, x) }")


def own_device(*features):
    """A new device, and so a context on which nothing has been requested yet."""
    return best_adapter().request_device_sync(required_features=list(features))


@pytest.fixture
def device():
    if "shader-f16" not in best_adapter().features:
        pytest.skip("the adapter lacks shader-f16")
    return own_device("shader-f16")


def features_used(device, **request):
    """Runs the model, and tells from its shader which features it used."""
    prepared = backend.prepare(MODEL, device, **request)
    context, x = prepared.model.context, np.arange(8, dtype=np.float16)
    assert context.device is device
    context.trace = []
    np.testing.assert_array_equal(prepared.run(x)[0], x + x)
    marks = {"f16": "enable f16;", "vec4": "store4_out"}
    return {name for name, mark in marks.items() if mark in context.trace[0].pipeline.source}


@pytest.mark.parametrize("names", [["f16", "vec4"], ("vec4", " f16"), "f16,vec4", "  f16 ,\tvec4 "])
def test_names_are_a_list_or_a_string_and_hold_for_the_callers_device(device, names):
    assert features_used(device, disableFeatures=names) == set()


@pytest.mark.parametrize("names", [None, [], "", " "])
def test_without_names_all_that_the_device_allows_is_on(device, names):
    assert features_used(device, enableFeatures=names, disableFeatures=names) == {"f16", "vec4"}


@pytest.mark.parametrize("option", ["enableFeatures", "disableFeatures"])
@pytest.mark.parametrize(
    ("names", "problem"),
    [
        ("f17", "unknown feature 'f17'; choose from subgroupMatrix, "),
        ("shader-f16", "unknown feature 'shader-f16'"),
        ("f16,,vec4", "empty feature name"),
        ("f16,", "empty feature name"),
        ([""], "empty feature name"),
        ("f16, f16", "'f16' is named twice"),
    ],
)
def test_bad_names_are_rejected(option, names, problem):
    with pytest.raises(FeatureError, match=problem):
        backend.prepare(MODEL, **{option: names})


def test_a_name_in_both_lists_is_rejected_and_is_no_first_request(device):
    with pytest.raises(FeatureError, match="'f16' is both enabled and disabled"):
        backend.prepare(MODEL, device, enableFeatures="vec4, f16", disableFeatures=["f16"])
    assert "f16" in features_used(device)


@pytest.mark.parametrize(
    ("first", "later", "is_on"),
    [
        ({"disableFeatures": "f16"}, {"enableFeatures": "f16"}, False),
        ({"enableFeatures": "f16"}, {"disableFeatures": "f16"}, True),
        ({}, {"disableFeatures": "f16"}, True),
    ],
)
def test_the_first_request_wins_with_a_warning(device, first, later, is_on):
    features_used(device, **first)
    with pytest.warns(UserWarning, match=f"'f16' stays {'enabled' if is_on else 'disabled'}"):
        assert ("f16" in features_used(device, **later)) == is_on


@pytest.mark.parametrize("later", [{}, {"disableFeatures": "f16"}, {"enableFeatures": "vec4"}])
def test_an_omitted_or_agreeing_value_inherits_silently(device, later):
    features_used(device, disableFeatures="f16")
    assert features_used(device, **later) == {"vec4"}


def test_a_feature_of_model_scope_ends_with_its_model(device):
    requests = [{"disableFeatures": "vec4"}, {}, {"disableFeatures": "vec4"}, {"enableFeatures": "vec4"}]
    assert ["vec4" in features_used(device, **request) for request in requests] == [False, True, False, True]


def test_enabling_respects_the_hardware():
    device = own_device()
    assert features_used(device, enableFeatures="subgroupMatrix, subgroups, f16") == {"vec4"}
    assert not backend.prepare(MODEL, device).model.features & {"subgroupMatrix", "subgroups", "f16"}


def test_each_device_has_its_own_first_request(device):
    features_used(own_device("shader-f16"), disableFeatures="f16")
    assert "f16" in features_used(device, enableFeatures="f16")
