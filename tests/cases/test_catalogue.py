import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuconform_cases import catalogue

FAMILIES = list(catalogue.all_families().values())


def test_every_family_starts_at_a_valid_base_point():
    assert [family.id for family in FAMILIES if [case.id for case in family.cases[:1]] != [family.id]] == []


@given(family=st.sampled_from(FAMILIES), seed=st.integers(0, 1000))
def test_an_id_gives_back_the_same_model_and_inputs(family, seed):
    for case in family.drawn(seed, 2):
        again = catalogue.find(case.id)
        assert again.model() == case.model()
        np.testing.assert_equal(again.feeds(1), case.feeds(1))


@pytest.mark.parametrize(
    "package",
    [
        "gpuconform_cases.catalogue as m; m.all_families()",
        "gpuconform_ref.backend, gpuconform_ref.ops as m; m.all_ops()",
    ],
)
def test_the_catalogue_and_the_reference_stand_alone(package):
    script = f"import sys, {package}; print(*{{name.partition('.')[0] for name in sys.modules}})"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert len({"gpuconform", "gpuconform_cases", "gpuconform_ref", "gpuconform_dashboard"} & {*loaded}) == 1
    assert "onnxruntime" not in loaded
