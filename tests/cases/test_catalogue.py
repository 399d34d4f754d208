import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuconform_cases import catalogue
from gpuconform_cases.families import exact_caches

FAMILIES = list(catalogue.all_families().values())


def test_every_family_starts_at_a_valid_base_point():
    assert [family.id for family in FAMILIES if [case.id for case in family.cases[:1]] != [family.id]] == []


def test_every_corner_is_a_fixed_case_for_one_of_its_ops():
    for family in FAMILIES:
        siblings = [other for other in FAMILIES if other.builder is family.builder]
        most = max(sum(case.is_corner and not case.is_drawn for case in other.cases) for other in siblings)
        assert most == len(family.corner_changes), family.id


def test_every_value_of_a_parameter_is_in_some_case():
    listed, used = set(), set()
    for family in FAMILIES:
        swept = {name: labels for name, labels in family.options.items() if name not in ("values", "const")}
        listed |= {(family.builder, name, text) for name in swept for text in list(swept[name])[1:]}
        used |= {(family.builder, *change) for case in family.cases for change in case.changes.items()}
    assert {(builder.__name__, name, text) for builder, name, text in listed - used} == set()


@pytest.mark.parametrize("width", exact_caches.LEVEL_COUNTS)
def test_the_four_bit_codebook_holds_the_heads_made_for_it(width):
    heads = exact_caches.four_bits(width).heads(np.random.default_rng(0), (5, width), np.dtype("f4"))
    hadamard = (-1.0) ** np.bitwise_count(np.arange(width)[:, None] & np.arange(width))
    turned = heads @ hadamard
    unit = np.abs(turned) / np.linalg.norm(turned, axis=1, keepdims=True)
    assert np.abs(unit[..., None] - exact_caches.LEVELS).min(-1).max() < 1e-6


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


@pytest.mark.parametrize(("width", "counts"), exact_caches.LEVEL_COUNTS.items())
def test_the_four_bit_cache_loses_less_of_a_head_than_a_rounding(width, counts):
    assert sum(counts) == width
    assert np.linalg.norm(exact_caches.LEVELS.repeat(counts)) == pytest.approx(1, abs=2**-24)
