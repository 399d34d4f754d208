"""A finding of a browser target as one HTML page, which holds its models, inputs and expected outputs."""

import base64
import json
from collections.abc import Mapping
from importlib import resources

import jinja2
import numpy as np
import onnx
from onnx import numpy_helper

from gpuconform.store.files import Row
from gpuconform.targets.browser import options, wire
from gpuconform.targets.browser.release import PACKAGE
from gpuconform_cases.case import Array


def files(finding: Row, evidence: Mapping[str, bytes]) -> dict[str, bytes]:
    trial = json.loads(evidence["trial.json"])
    kind, _, version = finding["target"].partition("@")
    last = len(trial["steps"]) - 1
    expected = _tensors(evidence, last, "output")
    bounds = _tensors(evidence, last, "bound").values()
    data = {
        "bundle": "ort.all.min.mjs" if kind == "jsep" else "ort.webgpu.min.mjs",
        "setup": options.for_page(trial["options"]),
        "steps": [
            step
            | {
                "model": _text(evidence[f"step_{number}/model.onnx"]),
                "inputs": _packed(_tensors(evidence, number, "input")),
            }
            for number, step in enumerate(trial["steps"])
        ],
        "firstOutput": trial["first_output"],
        "mustReject": trial["must_reject"],
        "expected": _packed(expected),
        "bounds": _packed(
            {name: bound.astype(np.float64) for name, bound in zip(expected, bounds, strict=True)}
        ),
    }
    scripts = [_source("targets/browser/page/setup.js"), _source("repro/page.js")]
    template = jinja2.Environment(autoescape=True).from_string(_source("repro/page.html"))
    return {
        "repro.html": template.render(finding=finding, data=data, scripts=scripts).encode(),
        "package.json": json.dumps({"private": True, "dependencies": {PACKAGE: version}}, indent=2).encode(),
    }


def _source(path: str) -> str:
    return resources.files("gpuconform").joinpath(path).read_text(encoding="utf-8")


def _tensors(evidence: Mapping[str, bytes], step: int, role: str) -> dict[str, Array]:
    tensors: dict[str, Array] = {}
    while (name := f"step_{step}/test_data_set_0/{role}_{len(tensors)}.pb") in evidence:
        proto = onnx.load_tensor_from_string(evidence[name])
        tensors[proto.name or f"{role} {len(tensors)}"] = numpy_helper.to_array(proto)
    return tensors


def _packed(tensors: Mapping[str, Array]) -> dict[str, object]:
    layouts, data = wire.encode(tensors)
    return {"layouts": layouts, "bytes": _text(data)}


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
