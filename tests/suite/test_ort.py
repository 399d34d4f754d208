"""The real provider, by two releases of which only the first confuses DequantizeLinear's shaders."""

import contextlib
import os
import subprocess
import sys

import pytest

from gpuconform.core.configuration import Toggle
from gpuconform.core.trace import NO_TAP
from gpuconform.core.trial import Step
from gpuconform.execution.executor import Executor
from gpuconform.execution.workers import Workers
from gpuconform.targets import registry
from gpuconform_cases import catalogue
from suite_helpers import dataset, gpuconform, run_in_process

SCALAR, VEC4 = "DequantizeLinear/per_tensor:shape=7", "DequantizeLinear/per_tensor:shape=8"


@pytest.fixture(scope="module")
def collision(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collision")
    steps = ["--replay", "Add/broadcast", "--replay", SCALAR, "--replay", "Relu/plain", "--replay", VEC4]
    done = gpuconform("run", "--target", "ort@0.4.0", "--no-expectations", *steps, cwd=folder)
    assert done.returncode == 1, done.stdout + done.stderr
    [finding] = dataset(folder / "conformance-store", "findings").to_dict("records")
    return folder, finding, steps


def test_the_history_shrinks_to_the_case_that_poisons(collision):
    _, finding, _ = collision
    assert (finding["kind"], finding["op"], finding["parameter"]) == (
        "collision",
        "DequantizeLinear",
        "shape",
    )
    assert [step.partition("/")[0] for step in finding["trigger"]] == ["DequantizeLinear"] * 2
    assert "vec4" in finding["shader_diff"]
    assert finding["reference_status"] == "pass"


@pytest.mark.parametrize(("release", "status"), [("0.4.0", 1), ("0.5.0", 0)])
def test_the_reproduction_tells_the_releases_apart(collision, tmp_path, release, status):
    folder, finding, _ = collision
    assert gpuconform("repro", finding["finding_id"], "--out", tmp_path, cwd=folder).returncode == 0
    environment = os.environ | {
        "PYTHONPATH": str(registry.resolve(f"ort@{release}").build.library.parents[1])
    }
    done = subprocess.run(
        [sys.executable, tmp_path / "repro.py"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "import gpuconform" not in (tmp_path / "repro.py").read_text()


def test_the_proposed_expectations_make_the_run_green(collision, tmp_path):
    folder, _, steps = collision
    (tmp_path / "known.toml").write_text(gpuconform("expect", cwd=folder).stdout)
    options = ["--target", "ort@0.4.0", "--no-expectations", "--expectations", "known.toml"]
    assert gpuconform("run", *options, *steps, cwd=tmp_path).returncode == 0
    assert dataset(tmp_path / "conformance-store", "findings").expected.tolist() == [True]


def test_the_hunt_finds_and_confirms_a_collision(tmp_path):
    done = gpuconform("hunt", "--target", "ort@0.5.0", "--op", "BiasAdd", "--no-expectations", cwd=tmp_path)
    findings = dataset(tmp_path / "conformance-store", "findings")
    assert done.returncode == 1
    assert findings[["kind", "op"]].values.tolist() == [["collision", "BiasAdd"]]


def test_a_node_on_the_cpu_is_unsupported_until_an_option_moves_it(tmp_path):
    case = "Add/broadcast:dtype=i64"
    plain = run_in_process(tmp_path / "plain", targets=("ort",), replay=(case,))
    [row] = dataset(tmp_path / "plain", "results").to_dict("records")
    assert (plain.exit_status, row["status"], len(row["cpu_nodes"])) == (2, "unsupported", 1)
    moved = run_in_process(tmp_path / "moved", targets=("ort",), replay=(case,), toggles=("int64",))
    assert moved.judged_every_target


def test_a_cache_that_stays_warm_is_noticed_without_the_tap():
    step, warm = Step.of(catalogue.find("Add/broadcast")), Toggle(options={"preserveDevice": "1"})
    with contextlib.closing(Workers(60)) as workers:
        executor = Executor(workers, registry.resolve("ort"), warm, NO_TAP)
        first, second = (executor.run([step])[0] for _ in range(2))
    assert first.outputs is not None
    assert "cannot be shown to have been cold" in second.message


def test_an_inlined_op_whose_body_runs_on_the_cpu_is_unsupported(tmp_path):
    run_in_process(tmp_path, targets=("ort",), replay=("SoftmaxCrossEntropyLoss/loss",))
    [row] = dataset(tmp_path, "results").to_dict("records")
    assert row["status"] == "unsupported"
    assert "LogSoftmax" in row["message"]


def test_a_witness_of_two_cases_in_one_graph_is_not_fixed_while_one_of_them_fails(tmp_path):
    pair = "BiasAdd/channels & BiasAdd/channels:channels=1"
    known = tmp_path / "known.toml"
    known.write_text(f'[[fault]]\nname = "pair"\nreason = "r"\nwitness = "{pair}"')
    run = run_in_process(tmp_path / "store", targets=("ort@0.5.0",), replay=(pair,), expectations=(known,))
    assert sorted(dataset(tmp_path / "store", "results").status) == ["pass", "state_dependent"]
    assert run.exit_status == 0
