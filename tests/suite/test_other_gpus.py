"""Poses, the toggle `simulated`, the status `hazard`, and what the simulator says of a new fault."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuconform.core import lowered_limits, signatures
from gpuconform.core.configuration import SIMULATED
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.poses import POSES
from gpuconform.core.settings import Settings
from gpuconform.core.simulation import A_SIMULATOR
from gpuconform.core.status import Status
from gpuconform.core.trace import Dispatch, Shader
from gpuconform.core.trial import Step
from gpuconform.execution import canary
from gpuconform.execution.examiners import Examiners
from gpuconform.execution.executor import Executor
from gpuconform.system import cache
from gpuconform.targets import registry
from gpuconform.targets.tap.recorder import Binding, Buffer, Launch, Pipeline
from gpuconform.targets.tap.simulating import Simulator
from gpuconform_cases import catalogue
from suite_helpers import dataset, run_in_process

FLASH = "MultiHeadAttention/self_attention:steps=33x0"
COPY = """@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) { y[i] = x[i]; }"""


@pytest.fixture(scope="module")
def cold():
    examiners = Examiners(Settings())

    def run(target, toggle, case):
        target = registry.resolve(target)
        [toggle] = (each for each in target.toggles() if each.name == toggle)
        return examiners.of(target, toggle).alone(Step.of(catalogue.find(case)))

    yield run
    examiners.close()


def copied(source, elements):
    """Three floats are uploaded and four are copied. The output is the first so many of them."""
    simulator, x, y = Simulator(32), Buffer(16, is_uniform=False), Buffer(16, is_uniform=False)
    simulator.write(x, 0, np.ones(3, np.float32).tobytes())
    simulator.encode(
        Launch(Pipeline("Copy", source), {0: Binding(x, 0, 16), 1: Binding(y, 0, 16)}, (1, 1, 1))
    )
    simulator.submit()
    output = simulator.read(Binding(y, 0, 16)).view(np.float32)[:elements]
    return simulator.conclude(Observation(outputs=[output]))


def test_a_stray_value_is_a_hazard_in_an_output_and_not_in_its_padding():
    assert not copied(COPY, 3).hazards
    [hazard] = copied(COPY, 4).hazards
    assert (hazard.kernel, hazard.variable, hazard.line) == ("Copy", "x", 3)
    assert "invocation 3 of workgroup 0" in str(hazard)


def test_what_the_simulator_cannot_run_is_never_a_result():
    lacking, broken = (
        copied(COPY.replace("y[i] = x[i]", text), 3) for text in ("textureBarrier()", "y[i] =")
    )
    assert (lacking.ending, lacking.lacks, lacking.outputs) == (Ending.UNSUPPORTED, A_SIMULATOR, None)
    assert (broken.ending, broken.outputs) == (Ending.ERROR, None)


def test_a_pose_makes_the_provider_pick_other_kernels_that_compute_rightly(cold):
    results = [cold("ort", POSES[name].toggle, FLASH) for name in ("amd", "nvidia", "qualcomm")]
    assert [result.status for result in results] == [Status.PASS] * 3
    assert len({result.observation.shaders[-1].key for result in results}) == 3


def test_the_simulator_judges_what_the_compilers_fault_hides(cold):
    result = cold("ort", SIMULATED, FLASH)
    assert (result.status, result.observation.is_simulated) == (Status.PASS, True)


def test_a_shader_that_the_compiler_rejects_is_the_same_error_in_the_simulator(cold):
    result = cold("ort", SIMULATED, "Einsum/ellipsis:equation=one-sided,hidden=2x3~2x3")
    assert signatures.of(result).detail == ("index out of bounds inputIndices outputIndices",)


def test_the_reference_takes_a_poses_subgroup_matrices(cold):
    result = cold("reference", "gpu-nvidia", "MatMul/wide_tiles:dtype=f16,shape=200x128x128")
    assert result.status is Status.PASS, result.verdict.message
    assert "subgroupMatrixMultiplyAccumulate" in result.observation.shaders[0].source


def test_a_hazard_is_stored_with_its_line_and_as_the_simulators(tmp_path):
    replay = ("MoE/mixture",)
    run_in_process(
        tmp_path, targets=("ort",), toggles=(SIMULATED,), replay=replay, shipped_expectations=False
    )
    [result], [finding] = (dataset(tmp_path, name).to_dict("records") for name in ("results", "findings"))
    assert (result["status"], result["simulated"], result["expected"]) == ("hazard", True, False)
    assert "MoeGate: if (local_idx == #): true" in result["ways_taken"]
    assert finding["stand_in"] == "in the simulator"
    assert "topk_values[" in finding["hazard_shader"].split("\n")[finding["hazard_lines"][0] - 1]


@pytest.mark.parametrize("profile", ["quick", "full"])
def test_a_case_that_only_a_pose_stops_before_its_first_shader_has_a_row(tmp_path, monkeypatch, profile):
    def stopped_by_a_pose(self, program, patiences, tap):
        return (
            [Observation(Ending.ERROR, "no such GPU")]
            if tap.pose
            else in_worker(self, program, patiences, tap)
        )

    in_worker = Executor._in_worker
    monkeypatch.setattr(Executor, "_in_worker", stopped_by_a_pose)
    monkeypatch.setattr(canary, "tap_problem", lambda executor: "")
    monkeypatch.setattr(cache, "memo", lambda name: cache.Memo(tmp_path / name))
    chosen = {"targets": ("ort",), "toggles": ("gpu-amd",), "case": "MatMul/batched", "profile": profile}
    assert run_in_process(tmp_path / "store", **chosen).exit_status == 1
    assert dataset(tmp_path / "store", "results").message.tolist() == ["no such GPU"]


@given(st.lists(st.integers(1, 40), min_size=3, max_size=3))
def test_the_least_limit_holds_a_folded_grid_with_room_to_spare(grid):
    limit = lowered_limits.FOLDED.value_in([(Dispatch(Shader("", "", ""), (), tuple(grid), (), b""),)])
    assert (limit - 1) ** 3 <= math.prod(grid) < limit**3


@given(st.integers(17, 1 << 20))
def test_the_lowered_binding_limit_splits_the_largest_binding_in_two(words):
    limit = lowered_limits.SEGMENTED.value_in(
        [(Dispatch(Shader("", "", ""), (), (), (16, 16 * words), b""),)]
    )
    assert (limit % 256, math.ceil(16 * words / limit)) == (0, 2)


@pytest.mark.parametrize(
    ("toggle", "case_id", "status"),
    [
        ("simulated-folded", "Softmax/any_axis", "hazard"),
        ("simulated-folded", "MatMulBnb4/bitsandbytes:m=33,n=5", "mismatch"),
        ("simulated-segments", "Pad/pad:padding=long", "mismatch"),
        ("simulated-segments", "Neg/plain:shape=2049", "pass"),
        ("simulated-segments", "DynamicSparseAttention/selected_rows", "unsupported"),
    ],
)
def test_a_small_case_shows_what_a_kernel_does_past_a_limit(tmp_path, toggle, case_id, status):
    run_in_process(tmp_path, targets=("ort@0.5.0",), replay=(case_id,), toggles=("simulated", toggle))
    results = dataset(tmp_path, "results")
    assert dict(zip(results.toggle, results.status, strict=True)) == {"simulated": "pass", toggle: status}
