"""The browser targets. The JSEP release here confuses MatMul's shaders."""

import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import ml_dtypes
import numpy as np
import onnx.parser
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gpuconform.core.errors import BadInput
from gpuconform.core.program import Load, Program, Put, Read, Run
from gpuconform.core.status import Status
from gpuconform.core.trace import DeviceRequest, Dispatch, TapRequest, Transfer
from gpuconform.core.trial import Step
from gpuconform.execution.executor import Executor
from gpuconform.execution.workers import Workers
from gpuconform.planning.programs import feeds_of
from gpuconform.system import adapter
from gpuconform.targets import registry
from gpuconform.targets.browser import chromium, lavapipe, release, wire
from gpuconform.targets.browser.server import Server
from gpuconform_cases import catalogue
from gpuconform_webgpu import driver
from suite_helpers import dataset, gpuconform, run_in_process

JSEP, WEB = "jsep@1.20.1", "web@1.31.1"
BROADCAST, WHOLE = "MatMul/batched:batches=1~2", "MatMul/batched"


def step(case_id):
    return Step.of(catalogue.find(case_id))


@pytest.fixture(scope="module")
def browser():
    try:
        release.npm()
        return chromium.find()
    except BadInput as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="module")
def workers(browser):
    workers = Workers(120)
    yield workers
    workers.close()


@pytest.fixture
def rig(workers):
    return lambda name, **options: Executor(
        workers, registry.resolve(name), registry.resolve(name).configured(options)
    )


@given(
    st.lists(
        arrays.arrays(st.sampled_from(["?", "e", "f", "q", "B"]), arrays.array_shapes(min_dims=0, min_side=0))
    )
)
def test_tensors_cross_bit_for_bit(tensors):
    tensors = [*tensors, np.array([-8, 7, 1], ml_dtypes.int4)]
    layouts, data = wire.encode({str(n): values for n, values in enumerate(tensors)})
    message, attachments = wire.unpack(wire.pack({"layouts": layouts}, data))
    crossed = list(map(wire.decode, message["layouts"], attachments))
    assert [(x.dtype, x.shape, x.tobytes()) for x in crossed] == [
        (x.dtype, x.shape, x.tobytes()) for x in tensors
    ]


def test_the_server_gives_only_what_it_was_handed(tmp_path):
    (model := tmp_path / "model.onnx").write_bytes(b"weights")
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with contextlib.closing(Server({})) as server:
        root, name = f"http://{server.address}", server.offer(model).removeprefix("./")
        assert fetch(root + name).read() == b"weights"
        for url in (urllib.parse.urljoin(root, f"/{name}"), f"{root}../{name}", f"{root}model.onnx"):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                fetch(url)
        server.withdraw_offers()
        with pytest.raises(urllib.error.HTTPError, match="404"):
            fetch(root + name)


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv(chromium.SETTING, raising=False)
    with pytest.raises(BadInput, match="install chromium"):
        registry.resolve("web@1.0.0").prepare()
    monkeypatch.setenv(chromium.SETTING, sys.executable)
    with pytest.raises(BadInput, match=r"install Node\.js and npm"):
        registry.resolve("web@1.0.0").prepare()


@pytest.mark.parametrize("version", ["latest", "1.31", "../1.31.1", "--help"])
def test_only_a_whole_version_reaches_npm(version):
    with pytest.raises(BadInput, match="give a whole version"):
        release.find(version, release.NATIVE)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a choice of drivers")
def test_another_driver_than_ours_is_left_to_the_browser(browser, monkeypatch):
    driver.select()
    monkeypatch.setenv("VK_DRIVER_FILES", "/usr/share/vulkan/icd.d/radeon_icd.json")
    flags, variables = chromium.driver_settings(browser)
    assert "--enable-features=Vulkan" in flags
    assert not variables


def test_a_browser_whose_swiftshader_cannot_be_found_keeps_it():
    assert lavapipe.folder_for(sys.executable) is None


@pytest.mark.parametrize("target", [JSEP, WEB])
def test_f16_runs_on_the_adapter_of_the_other_targets(workers, rig, target):
    product = step("MatMul/batched:dtype=f16")
    [seen] = rig(target).run([product])
    assert "enable f16" in seen.shaders[0].source
    a, b = (x.astype("f") for x in feeds_of(product).values())
    np.testing.assert_allclose(seen.outputs[0], a @ b, atol=0.02)
    described = workers.ask(registry.resolve(target), "describe")
    assert described.adapter == adapter.describe("", set()).adapter


def test_a_release_without_the_provider_is_refused(browser):
    with pytest.raises(BadInput, match="no bundle with WebGpuExecutionProvider"):
        registry.resolve("web@1.20.1").prepare()


def test_a_local_build_runs_like_a_release(rig, tmp_path):
    dist = tmp_path / "js/web/dist"
    shutil.copytree(registry.resolve(JSEP).build.bundle.parent, dist, copy_function=os.symlink)
    local = f"jsep@{tmp_path}"
    assert (registry.resolve(local).build.version, rig(local).run([step(WHOLE)])[0].failure) == (
        "1.20.1",
        None,
    )
    registry.resolve(local).build.wasm.unlink()
    with pytest.raises(BadInput, match="not beside it"):
        release.find(str(dist), release.JSEP)


def test_a_trial_keeps_its_cache_and_the_next_starts_cold(rig):
    [first, second] = rig(JSEP).run([step(BROADCAST), step(WHOLE)])
    [cold] = rig(JSEP).run([step(WHOLE)])
    assert first.shaders == second.shaders != cold.shaders
    assert first.shaders[0].key == cold.shaders[0].key != ""
    np.testing.assert_allclose(cold.outputs[0], np.matmul(*feeds_of(step(WHOLE)).values()), atol=1e-5)


def traced(executor, case_id, *, keeps_device=True, is_dry=False):
    [seen] = replace(executor, tap=TapRequest(keeps_device, True, is_dry)).run([step(case_id)])
    return seen


def kept_its_device(seen):
    [request] = [record for record in seen.trace if isinstance(record, DeviceRequest)]
    return request.was_kept


@pytest.mark.parametrize("target", [JSEP, WEB])
def test_a_dry_run_has_the_trace_of_a_real_one_and_none_of_its_results(rig, target):
    real, dry = (traced(rig(target), WHOLE, is_dry=is_dry) for is_dry in (False, True))
    [dispatch] = [record for record in real.trace if isinstance(record, Dispatch)]
    assert real.trace == dry.trace
    assert (dispatch.shader, len(dispatch.bindings), len(dispatch.grid)) == (real.shaders[0], 3, 3)
    assert dispatch.uniforms
    assert {"upload", "copy", "readback"} <= {each.kind for each in real.trace if isinstance(each, Transfer)}
    assert kept_its_device(dry)
    assert real.outputs[0].any()
    assert not dry.outputs[0].any()


def test_a_dry_run_traces_an_empty_tensor_that_is_bound_to_nothing(rig):
    seen = traced(rig(WEB), "MatMulNBits/omitted", is_dry=True)
    assert any(0 in record.bindings for record in seen.trace if isinstance(record, Dispatch))


def test_a_device_is_kept_unless_the_run_says_otherwise(rig):
    kept = [kept_its_device(traced(rig(JSEP), WHOLE, keeps_device=keeps)) for keeps in (False, True, False)]
    assert kept == [False, True, False]


def test_an_error_of_the_device_fails_its_own_context_and_costs_the_device(rig):
    invalid = "ArgMin/position:shape=7"
    before, failed, after = (traced(rig(JSEP), case) for case in (WHOLE, invalid, WHOLE))
    assert [seen.failure for seen in (before, failed, after)] == [None, Status.ERROR, None]
    assert "WGSL" in failed.message
    assert (kept_its_device(failed), kept_its_device(after)) == (True, False)


@pytest.mark.nightly
def test_the_second_case_of_a_graph_keeps_its_outputs_when_it_is_confirmed(browser, tmp_path):
    pair = "NegativeLogLikelihoodLoss/loss:reduction=sum & NegativeLogLikelihoodLoss/loss"
    run_in_process(tmp_path, targets=("jsep@1.31.1",), replay=(pair,))
    [signature] = dataset(tmp_path, "results").query("status == 'state_dependent'").signature
    assert json.loads(signature)["detail"] == ["output 0: value"]


def test_a_refusal_by_the_cpu_after_a_fallback_is_unsupported(rig):
    assert rig(JSEP).run([step("GRU/options:layout=1")])[0].failure is Status.UNSUPPORTED


def test_a_release_that_keeps_its_context_still_starts_cold(rig):
    assert [rig("web@1.24.3").run([step(WHOLE)])[0].failure for _ in range(2)] == [None, None]


@pytest.mark.parametrize("target", [JSEP, WEB])
def test_a_node_that_runs_in_wasm_is_unsupported(rig, target):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 14]> g (float[2,2] x) => (float y) { r = Relu(x) y = Det(r) }'
    ).SerializeToString()
    instructions = [Put("x", np.eye(2, dtype="f"))]
    for op in ("Det", "Relu"):
        instructions += [Load("m", model, frozenset({op})), Run("m", {"x": "x"}, {"y": "y"}), Read(("y",))]
    det, relu = rig(target).execute(Program({}, tuple(instructions)))
    assert (det.failure, det.message) == (Status.UNSUPPORTED, "Det fell back to the CPU")
    assert (relu.outputs, relu.cpu_nodes) == ([1], ("Det",))


def test_options_reach_the_runtime_and_end_with_their_trial(rig):
    tiled, wide = step("MatMul/batched:batches=20~20,size=16x16x16"), step("Add/broadcast:dtype=i64")
    assert "exceeds" in rig(WEB, maxComputeWorkgroupsPerDimension="2").run([tiled])[0].message
    assert rig(WEB, enableInt64="1").run([wide])[0].failure is None
    assert [outcome.failure for outcome in rig(WEB).run([tiled, wide])] == [None, Status.UNSUPPORTED]
    sources = [rig(WEB, disableFeatures=off).run([tiled])[0].shaders[0].source for off in ("", "subgroups")]
    assert ["enable subgroups" in source for source in sources] == [True, False]


@pytest.mark.nightly
def test_int64_is_turned_on_in_a_release_that_ignores_extra(rig):
    wide = step("Range/steps:dtype=i64")
    failures = [rig("web@1.30.0", enableInt64=on).run([wide])[0].failure for on in "10"]
    assert failures == [None, Status.UNSUPPORTED]


def test_f32_accumulation_changes_the_shader(rig):
    product = step("MatMulNBits/prompt:dtype=f16")
    off, on = (rig(WEB, enableMatmulFp32Accumulation=on).run([product])[0].shaders for on in "01")
    assert off[0].source != on[0].source


def test_a_pose_picks_other_kernels_and_gives_no_result_at_a_foreign_subgroup_size(workers, rig):
    web = registry.resolve(WEB)
    posed = {toggle.name: Executor(workers, web, toggle) for toggle in web.toggles() if toggle.pose}
    half = step("Conv/activated:dtype=f16,activation=Relu")
    intel, plain = (executor.run([half])[0] for executor in (posed["gpu-intel"], rig(WEB)))
    assert ["Im2ColMatMul" in {s.kernel for s in seen.shaders} for seen in (intel, plain)] == [True, False]
    assert plain.failure is None
    [attention] = posed["gpu-qualcomm"].run([step("MultiHeadAttention/self_attention:steps=33x0")])
    assert (attention.failure, attention.lacks) == (Status.UNSUPPORTED, "the posed GPU's subgroups")


@pytest.mark.parametrize("process", ["renderer", "gpu-process"])
def test_a_dead_tab_or_device_is_one_crash(workers, rig, process):
    rig(JSEP).run([step(WHOLE)])
    worker = workers.of(registry.resolve(JSEP))
    for child in psutil.Process(worker._child[0].pid).children(recursive=True):
        if f"--type={process}" in " ".join(child.cmdline()):
            child.kill()
    assert [seen.failure for seen in rig(JSEP).run([step(WHOLE)] * 2)] == [Status.CRASH, None]


def test_no_browser_outlives_a_killed_run(browser):
    script = (
        "from gpuconform.execution.workers import Workers; from gpuconform.targets import registry;"
        f"workers = Workers(60); workers.ask(registry.resolve({JSEP!r}), 'describe');"
        "print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        family = psutil.Process(run.pid).children(recursive=True)
        assert any("--type=renderer" in " ".join(member.cmdline()) for member in family)
        run.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 60
    while alive := [member for member in psutil.wait_procs(family, timeout=0.5)[1] if is_alive(member)]:
        assert time.monotonic() < deadline, alive


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def verdicts_of_page(browser, out, *targets):
    from playwright.sync_api import sync_playwright

    verdicts = []
    with sync_playwright() as playwright, chromium.launch(playwright, browser) as opened:
        for name in targets:
            dist = out / "node_modules" / release.PACKAGE / "dist"
            dist.parent.mkdir(parents=True, exist_ok=True)
            dist.unlink(missing_ok=True)
            dist.symlink_to(registry.resolve(name).build.bundle.parent)
            handler = functools.partial(SimpleHTTPRequestHandler, directory=out)
            with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
                threading.Thread(target=server.serve_forever).start()
                try:
                    page = opened.new_page()
                    page.goto(f"http://127.0.0.1:{server.server_port}/repro.html")
                    verdicts.append(
                        page.locator("#verdict", has_not_text="Running").inner_text(timeout=120_000)
                    )
                finally:
                    server.shutdown()
    return verdicts


@pytest.mark.nightly
def test_the_page_of_a_finding_shows_its_fault(browser, tmp_path):
    run_in_process(tmp_path / "store", targets=(JSEP,), replay=(BROADCAST, WHOLE))
    [finding] = dataset(tmp_path / "store", "findings").to_dict("records")
    assert (finding["kind"], list(finding["statuses"])) == ("collision", ["state_dependent"])
    done = gpuconform("repro", finding["finding_id"], "--out", "out", "--store", "store", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "out/package.json").read_text())["dependencies"] == {
        release.PACKAGE: "1.20.1"
    }
    verdicts = verdicts_of_page(browser, tmp_path / "out", JSEP, "jsep@1.31.1")
    assert verdicts == ["The fault is there.", "The result is right."]


@pytest.mark.parametrize("target", ["jsep@1.31.1", WEB])
@pytest.mark.parametrize(
    ("case", "second"), [("Add/broadcast", "pass"), ("Clip/drawn_bounds", "unsupported")]
)
def test_a_captured_model_replays_on_new_inputs_unless_the_host_reads_them(
    browser, tmp_path, target, case, second
):
    run_in_process(tmp_path, targets=(target,), replay=(f"{case} #captured", f"{case} #1 #captured"))
    assert dataset(tmp_path, "results").status.tolist() == ["pass", second]


@pytest.mark.nightly
def test_the_page_of_a_finding_under_capture_shows_its_fault(browser, tmp_path):
    steps = ("Reshape/reshape #captured", "Reshape/reshape #1 #captured")
    run_in_process(tmp_path / "store", targets=(WEB,), replay=steps)
    [finding_id] = dataset(tmp_path / "store", "findings").finding_id
    assert gpuconform("repro", finding_id, "--out", "out", "--store", "store", cwd=tmp_path).returncode == 0
    assert verdicts_of_page(browser, tmp_path / "out", WEB) == ["The fault is there."]


@pytest.mark.nightly
def test_the_page_of_a_finding_under_int64_shows_its_fault(browser, tmp_path):
    replay = ("Range/steps:dtype=i64,bounds=past_32_bits",)
    run_in_process(tmp_path / "store", targets=(WEB,), replay=replay, toggles=("int64",))
    [finding_id] = dataset(tmp_path / "store", "findings").finding_id
    assert gpuconform("repro", finding_id, "--out", "out", "--store", "store", cwd=tmp_path).returncode == 0
    assert verdicts_of_page(browser, tmp_path / "out", WEB) == ["The fault is there."]
