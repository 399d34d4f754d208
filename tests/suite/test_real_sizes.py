import subprocess
import sys

import numpy as np
import pytest
from onnx import helper, shape_inference

from gpuconform.core.settings import Settings
from gpuconform.planning.plan import Plan
from gpuconform.report import repro
from gpuconform.store import evidence
from gpuconform.store.reader import Reader
from gpuconform_cases import catalogue, real_sizes
from gpuconform_cases.seeded import Seeded
from suite_helpers import dataset, run_in_process

CASES = [case for op in catalogue.ops() for case in real_sizes.cases_of(op)]


def real_size_steps(**settings):
    plan = Plan(Settings(targets=("ort",), ops=("Relu", "Expand"), **settings))
    trials = (trial for batch in plan.batches() for trial in batch.trials)
    return [trial.id for trial in trials if any(case.has_real_size for case in trial.cases)]


def test_only_full_runs_them_and_only_cold():
    assert real_size_steps(profile="full", seed=1) == ["Expand/real_size", "Relu/real_size"]
    assert real_size_steps(profile="quick", seed=1) == []
    assert real_size_steps(profile="quick", case="Relu/real_size") == ["Relu/real_size"]


def test_they_have_batches_of_their_own_which_take_turns():
    plan = Plan(Settings(profile="full", ops=("Relu", "Expand"), toggles=("default",)))
    for batch in plan.batches():
        assert {case.has_real_size for trial in batch.trials for case in trial.cases} == {batch.real_size}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_its_largest_tensor_is_just_over_the_limit(case):
    graph = shape_inference.infer_shapes(case.model()).graph
    types = [value.type.tensor_type for value in (*graph.input, *graph.output)]
    largest = max(
        np.prod([dim.dim_value for dim in t.shape.dim])
        * helper.tensor_dtype_to_np_dtype(t.elem_type).itemsize
        for t in types
        if t.elem_type
    )
    assert 1 < largest / real_sizes.BINDING_BYTES < 1.01


def test_no_row_repeats_the_one_a_segment_before():
    values = Seeded(1, (8200, 4096), "int8", -8, 8).values()
    assert (values[8192:] != values[:8]).mean() > 0.9


@pytest.mark.nightly
def test_a_fault_is_stored_and_reproduced_from_its_seed(tmp_path):
    run = run_in_process(tmp_path / "s", targets=("ort@0.5.0",), replay=("ScatterND/real_size",))
    [finding_id] = dataset(tmp_path / "s", "findings").finding_id
    finding = Reader(run.store).finding(finding_id)
    stored = evidence.unpack(evidence.files_in(finding["evidence"]))
    put = stored.program.instructions[0]
    assert np.array_equal(put.values, catalogue.find("ScatterND/real_size").feeds(0)["x0"])
    files = repro.files(finding)
    assert sum(map(len, files.values())) < 20_000
    (tmp_path / "repro.py").write_bytes(files["repro.py"])
    ended = subprocess.run(
        [sys.executable, tmp_path / "repro.py"], capture_output=True, text=True, check=False
    )
    assert ended.returncode == 1
    assert "Mismatched elements" in ended.stderr
