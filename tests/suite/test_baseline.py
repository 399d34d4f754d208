"""What `--baseline` makes of two builds' rows."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from gpuconform.core.finding import Signature
from gpuconform.report import baseline
from suite_helpers import gpuconform

SLIGHT = Signature("Add", "mismatch", ("Add",), ("output 0: value",), sizes=(0.01,))
WILD = replace(SLIGHT, sizes=(1e30,), varies=True)
MISSHAPEN = replace(SLIGHT, detail=("output 0: shape",), sizes=())


def side(signature):
    row = {"case_id": "Add/x", "toggle": "default", "mode": "cold", "finding_id": "f", "expected": False}
    failure = {"status": "mismatch", "signature": signature.to_json(), "wrong_elements": 1}
    return baseline._Side(row | failure)


@pytest.mark.parametrize(
    ("before", "after", "broke"),
    [(SLIGHT, WILD, True), (WILD, SLIGHT, False), (WILD, WILD, False), (WILD, MISSHAPEN, True)],
)
def test_only_variation_on_the_baseline_excuses_other_numbers(monkeypatch, before, after, broke):
    monkeypatch.setattr(baseline, "_steps_by_case", lambda *_: {"Add/x": [(side(before), side(after))]})
    reader, part = SimpleNamespace(findings=lambda _: {}), SimpleNamespace(kind="ort", target="ort")
    assert baseline.between(reader, part, part, SimpleNamespace(listed=list), None, ()).broke is broke


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("toggles", "status"), [(["default", "f32-accumulation"], 0), (["f32-accumulation"], 1)]
)
def test_an_old_fault_under_a_new_option_is_left_to_the_default_toggle(tmp_path, toggles, status):
    chosen = ["--case", "Conv/plane:channels=6", *(f"--toggle={name}" for name in toggles)]
    done = gpuconform("run", "--target", "ort@0.5.0", "--baseline", "ort@0.4.0", *chosen, cwd=tmp_path)
    assert done.returncode == status, done.stdout
