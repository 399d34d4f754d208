"""Reproduces a fault of ONNX Runtime's WebGPU provider. README.md, beside this file, describes it.

    python repro.py [PATH_OF_THE_PROVIDER_LIBRARY]

Exits 1 while the fault is there, 0 once it is gone, and 2 if the steps cannot run on WebGPU.
"""

import json
import os
import subprocess
import sys
import traceback
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
PROVIDER = "WebGpuExecutionProvider"
GONE, THERE, CANNOT_TELL = 0, 1, 2
SECONDS_TO_WAIT = 300
# The child's statuses are offset, so that they cannot be mistaken for those of a crash.
CHILD_OFFSET = 70


def tensors(step: int, role: str) -> list[tuple[str, Any]]:
    import onnx

    files = (HERE / f"step_{step}" / "test_data_set_0").glob(f"{role}_*.pb")
    protos = [onnx.load_tensor(file) for file in sorted(files, key=lambda file: (len(file.name), file.name))]
    return [(proto.name, onnx.numpy_helper.to_array(proto)) for proto in protos]


def load(step: int, options: dict[str, str], devices: list[Any]) -> Any:
    import onnxruntime

    settings, options = onnxruntime.SessionOptions(), dict(options)
    if level := options.pop("optimizationLevel", None):
        name = "ORT_DISABLE_ALL" if level == "none" else f"ORT_ENABLE_{level.upper()}"
        settings.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, name)
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    settings.add_provider_for_devices(devices, options)
    return onnxruntime.InferenceSession(HERE / f"step_{step}" / "model.onnx", settings, enable_fallback=0)


def differs(actual: list[Any], step: int, role: str) -> bool:
    import numpy as np

    found = False
    bounds = [bound for _, bound in tensors(step, "bound")]
    for place, ((_, wanted), got, bound) in enumerate(zip(tensors(step, role), actual, bounds, strict=False)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            print(f"{role} {place}: got {got.dtype}{got.shape}, expected {wanted.dtype}{wanted.shape}")
            return True
        with np.errstate(all="ignore"):
            close = (bound > 0) & (np.abs(got.astype(float) - wanted.astype(float)) <= bound)
            flushed = wanted.dtype.kind == "f" and (got == 0) & (np.abs(wanted) < np.finfo(wanted.dtype).tiny)
        wrong = ~((got == wanted) | ((got != got) & (wanted != wanted)) | close | flushed | np.isinf(bound))
        if wrong.any():
            found = True
            print(f"{role} {place}: {wrong.sum()} of {wrong.size} elements are wrong")
            print(f"  got      {got[wrong][:8]}\n  expected {wanted[wrong][:8]}")
    return found


def run_steps(trial: dict[str, Any], library: str | None) -> int:
    import onnxruntime

    if library is None:
        import onnxruntime_ep_webgpu

        library = onnxruntime_ep_webgpu.get_library_path()
    onnxruntime.register_execution_provider_library("webgpu", library)
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER][:1]
    if not devices:
        print("The provider lists no device.")
        return CANNOT_TELL
    sessions: dict[str, Any] = {}
    last = len(trial["steps"]) - 1
    for number, step in enumerate(trial["steps"]):
        try:
            if step["slot"] not in sessions:
                sessions[step["slot"]] = load(number, trial["options"], devices)
            outputs = sessions[step["slot"]].run(None, dict(tensors(number, "input")))
        except Exception as error:
            print(f"step {number}: {error}")
            if "adapter" in str(error).lower():
                print("There is no WebGPU adapter. Point VK_DRIVER_FILES at a Vulkan driver.")
                return CANNOT_TELL
            if number == last:
                return GONE if trial["must_reject"] else THERE
    parts = sessions[trial["steps"][last]["slot"]].get_provider_graph_assignment_info()
    if not any(part.ep_name == PROVIDER for part in parts):
        print("No node ran on WebGPU.")
        return CANNOT_TELL
    if trial["must_reject"]:
        print("The model is invalid, yet it gave a result.")
        return THERE
    actual = outputs[trial["first_output"] :]
    # Where there is a second oracle, the result has to disagree with that too.
    oracles = ["output", "second"] if trial["second_opinion"] else ["output"]
    return THERE if all(differs(actual, last, role) for role in oracles) else GONE


def environment(trial: dict[str, Any]) -> dict[str, str]:
    variables = {
        "ORT_DISABLE_TELEMETRY": "1",
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
        **trial["environment"],
    }
    if trial["adapter"] == "llvmpipe" and "VK_DRIVER_FILES" not in os.environ:
        # It was found on the software driver, so use gpuconform's copy of that if this machine has one.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        for manifest in cache.glob("gpuconform/lavapipe-*/share/vulkan/icd.d/lvp_icd*.json"):
            variables |= {
                "VK_DRIVER_FILES": str(manifest),
                "LD_LIBRARY_PATH": str(manifest.parents[3] / "lib"),
            }
    return {**os.environ, **variables}


def main(arguments: list[str]) -> int:
    trial = json.loads((HERE / "trial.json").read_text(encoding="utf-8"))
    if arguments[:1] == ["--child"]:
        try:
            return CHILD_OFFSET + run_steps(trial, next(iter(arguments[1:]), None))
        except Exception:
            traceback.print_exc()
            return CHILD_OFFSET + CANNOT_TELL
    # In a child process, since the fault may be a crash or a hang. A flaky one gets several chances.
    command = [sys.executable, __file__, "--child", *arguments]
    for _ in range(5 if trial["status"] == "flaky" else 1):
        try:
            code = subprocess.run(command, env=environment(trial), timeout=SECONDS_TO_WAIT).returncode
        except subprocess.TimeoutExpired:
            print(f"No answer in {SECONDS_TO_WAIT} s.")
            return THERE
        if code - CHILD_OFFSET not in (GONE, THERE, CANNOT_TELL):
            print(f"The process died with status {code}.")
            return THERE
        if code != CHILD_OFFSET + GONE:
            return code - CHILD_OFFSET
    print("The result is right.")
    return GONE


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
