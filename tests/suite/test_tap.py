"""The tap on the real provider: contexts that are cold on a device that is kept."""

import contextlib
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest

from gpuconform.core.configuration import Toggle
from gpuconform.core.observation import Ending
from gpuconform.core.settings import Settings
from gpuconform.core.status import Status
from gpuconform.core.trace import NO_TAP, TAP, DeviceRequest, Dispatch, TapRequest, Transfer
from gpuconform.core.trial import Step, Trial
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.examiners import Examiners
from gpuconform.targets import registry
from gpuconform.targets.ort.target import Ort
from gpuconform.targets.tap.locating import find_table
from gpuconform.targets.tap.recorder import Binding, Buffer, Launch, Pipeline, Recorder
from gpuconform_cases import catalogue
from suite_helpers import dataset, run_in_process


def step(case_id, **marks):
    return Step.of(catalogue.find(case_id), **marks)


def made_a_device(seen):
    return any(isinstance(record, DeviceRequest) and not record.was_kept for record in seen.trace)


@pytest.fixture(scope="module")
def examiners():
    with contextlib.closing(Examiners(Settings(step_timeout=600))) as examiners:
        yield examiners


@pytest.fixture(scope="module")
def ort(examiners):
    return examiners.of(registry.resolve("ort@0.5.0"), Toggle())


def test_a_collision_shows_within_one_context_and_not_in_the_next(ort):
    poison, victim = (
        step("InstanceNormalization/statistics:epsilon=10"),
        step("InstanceNormalization/statistics"),
    )
    _, poisoned = ort.results(Trial.of(poison, victim))
    ort.executor.run([poison])
    [afterwards] = ort.executor.run([victim])
    assert (poisoned.status, bool(poisoned.clash)) == (Status.STATE_DEPENDENT, True)
    assert not made_a_device(afterwards)
    assert afterwards.outputs[0].tobytes() == ort.alone(victim).observation.outputs[0].tobytes()
    assert ort.alone(victim).status is Status.PASS


def test_a_validation_error_in_the_hundredth_context_is_reported_and_costs_the_device(ort):
    validating, sound = ort.executor.with_options({"validationMode": "full"}), step("Relu/plain")
    earlier = [validating.run([sound])[0] for _ in range(99)]
    [failed], [after] = validating.run([step("ThresholdedRelu/alpha:dtype=f16")]), validating.run([sound])
    assert not any(map(made_a_device, [*earlier[1:], failed]))
    assert (failed.ending, "no matching constructor" in failed.message) == (Ending.ERROR, True)
    assert (after.ending, made_a_device(after)) == (Ending.RESULT, True)


def test_an_exception_inside_dawn_is_an_error_and_no_crash(ort):
    assert ort.executor.run([step("ThresholdedRelu/alpha:dtype=f16")])[0].ending is Ending.ERROR


@pytest.mark.parametrize("release", ["0.4.0", "0.5.0"])
def test_a_kernel_that_writes_nothing_fails_straight_after_a_right_run(examiners, release):
    """A dry run's kernels write nothing, and it has the device and the memory of the run before it."""
    examiner, case = examiners.of(registry.resolve(f"ort@{release}"), Toggle()), step("Add/broadcast")
    right, idle = (
        Examiner(replace(examiner.executor, tap=TapRequest(True, True, is_dry)), examiners.oracle).alone(case)
        for is_dry in (False, True)
    )
    assert not made_a_device(idle.observation)
    assert (right.status, idle.status) == (Status.PASS, Status.MISMATCH)


@pytest.mark.parametrize("release", ["0.4.0", "0.5.0"])
@pytest.mark.parametrize("tap", [TapRequest(keeps_device=True), NO_TAP])
def test_a_trial_after_a_captured_one_is_cold(release, tap):
    with contextlib.closing(Examiners(Settings(packing=tap.keeps_device))) as examiners:
        executor = examiners.of(registry.resolve(f"ort@{release}"), Toggle()).executor
        seen = [executor.run([step("Relu/plain", captured=captured)])[0] for captured in (True, False)]
    assert executor.tap == tap
    assert [(each.failure, bool(each.shaders)) for each in seen] == [(None, True)] * 2


@pytest.mark.parametrize("spoil", [lambda place: None, lambda place: place._replace(distance=0)])
def test_a_library_whose_table_is_not_found_or_is_wrong_still_runs(capsys, spoil):
    target = Ort("ort@0.5.0")
    target.build = target.build._replace(table=spoil(target.build.table))
    with contextlib.closing(Examiners(Settings())) as examiners:
        result = examiners.of(target, Toggle()).alone(step("Add/broadcast"))
        assert TAP not in examiners.describe(target).capabilities
    assert result.status is Status.PASS
    assert capsys.readouterr().err.count("runs without the tap") == 1


@pytest.mark.parametrize("target", ["ort@0.5.0", "reference"])
def test_a_dry_run_has_the_trace_of_a_real_one(examiners, target):
    executor, case = examiners.of(registry.resolve(target), Toggle()).executor, step("Softmax/last_axis")
    real, dry = (
        replace(executor, tap=TapRequest(True, True, is_dry)).run([case])[0] for is_dry in (False, True)
    )
    [dispatch] = [record for record in real.trace if isinstance(record, Dispatch)]
    assert real.trace == dry.trace
    assert (dispatch.shader.key, dispatch.shader.kernel) == (real.shaders[0].key, real.shaders[0].kernel)
    assert "@compute" in dispatch.shader.source
    assert dispatch.uniforms
    assert {"upload", "copy"} <= {record.kind for record in real.trace if isinstance(record, Transfer)}
    assert real.outputs[0].any()
    assert not dry.outputs[0].any()


def test_runs_agree_with_and_without_a_kept_device(tmp_path):
    def outcome(packing):
        chosen = {"ops": ("BiasAdd",), "toggles": ("default",), "modes": ("paired",), "packing": packing}
        run_in_process(store := tmp_path / str(packing), targets=("ort@0.5.0",), **chosen)
        results = dataset(store, "results")[["trial_id", "step", "case_id", "status"]]
        return sorted(results.values.tolist()), dataset(store, "findings").finding_id.tolist()

    statuses, findings = outcome(packing=True)
    assert findings == ["bias-add-key"]
    assert (statuses, findings) == outcome(packing=False)


@pytest.mark.nightly
@pytest.mark.parametrize("platform", ["win_amd64", "win_arm64", "macosx_14_0_universal2"])
def test_the_table_is_found_in_the_wheels_for_other_systems(tmp_path, platform):
    download = ["download", "--no-deps", "--only-binary=:all:", "--platform", platform, "-d", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", *download, "onnxruntime-ep-webgpu==0.5.0"], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        library = wheel.extract(next(n for n in wheel.namelist() if "providers_webgpu." in n), tmp_path)
    place, here = find_table(tmp_path / library), registry.resolve("ort@0.5.0").build.table
    assert place.entries == here.entries
    assert place.symbol in ("CreateEpFactories", "ReleaseEpFactory")


@pytest.mark.nightly
@pytest.mark.parametrize("release", ["1.25.1", "1.27.0"])
def test_the_all_in_one_wheels_have_the_tap(examiners, release):
    assert TAP in examiners.describe(registry.resolve(f"ort-wheel@{release}")).capabilities


def test_a_trace_tells_which_buffer_is_bound_and_where():
    def trace(*bound):
        recorder, buffers = Recorder(), {name: Buffer(1024, False) for name in "ab"}
        for buffer in buffers.values():
            recorder.write(buffer, 0, bytes(8))
        bindings = {slot: Binding(buffers[name], at, 256) for slot, (name, at) in enumerate(bound)}
        recorder.perform(Launch(Pipeline("Sub", ""), bindings, (1, 1, 1)))
        return recorder.take()

    plain, swapped, moved = [("a", 0), ("b", 0)], [("b", 0), ("a", 0)], [("a", 512), ("b", 0)]
    assert len({trace(*bound) for bound in (plain, plain, swapped, moved)}) == 3
