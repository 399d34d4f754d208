"""The lines that give a model some options, to paste into an application that uses the target's runtime."""

import json

from packaging.version import Version

from gpuconform.core.configuration import Options
from gpuconform.targets.browser.options import PROVIDER_PREFIX, session_options
from gpuconform.targets.ort.options import OPTIMIZATION, OPTIMIZATION_LEVELS

LABELS = {"python": "Python", "javascript": "onnxruntime-web", "transformers": "transformers.js"}

_FIRST_NATIVE_BUNDLE = Version("1.23.0.dev0")
_PLUGIN = """\
import onnxruntime as ort, onnxruntime_ep_webgpu
ort.register_execution_provider_library("webgpu", onnxruntime_ep_webgpu.get_library_path())
devices = [device for device in ort.get_ep_devices() if "WebGpu" in device.ep_name][:1]
options = ort.SessionOptions()"""


def for_target(target: str, version: str, options: Options) -> dict[str, str]:
    """By a key of `LABELS`. Each takes the model as `model`. Other targets than onnxruntime's have none."""
    kind = target.partition("@")[0]
    if kind in ("ort", "ort-wheel"):
        return {"python": _python(options, is_plugin=kind == "ort")}
    if kind not in ("web", "jsep"):
        return {}
    # The bundle `webgpu` held JSEP until the native provider took its name.
    is_moved = kind == "jsep" and Version(version.partition("-")[0]) >= _FIRST_NATIVE_BUNDLE
    settings = json.dumps(session_options(options))
    web = (
        f'import * as ort from "onnxruntime-web/{"all" if is_moved else "webgpu"}";\n'
        f"const session = await ort.InferenceSession.create(model, {settings});"
    )
    transformers = (
        'import { AutoModel } from "@huggingface/transformers";\n'
        f"const session_options = {settings};\n"
        'const loaded = await AutoModel.from_pretrained(model, { device: "webgpu", session_options });'
    )
    # Today's transformers.js has the native provider.
    return {"javascript": web} | ({"transformers": transformers} if kind == "web" else {})


def _python(options: Options, *, is_plugin: bool) -> str:
    provider = {key: value for key, value in options.items() if key != OPTIMIZATION}
    if is_plugin:
        lines = [_PLUGIN, f"options.add_provider_for_devices(devices, {provider!r})"]
    else:
        # The built-in provider reads its options from the session's, and ignores those handed to it.
        lines = ["import onnxruntime as ort", "options = ort.SessionOptions()"]
        lines += [f"options.add_session_config_entry{PROVIDER_PREFIX + k, v!r}" for k, v in provider.items()]
        lines += ['options.add_provider("WebGpuExecutionProvider", {})']
    if level := options.get(OPTIMIZATION):
        lines += [
            f"options.graph_optimization_level = ort.GraphOptimizationLevel.{OPTIMIZATION_LEVELS[level]}"
        ]
    return "\n".join([*lines, "session = ort.InferenceSession(model, options)"])
