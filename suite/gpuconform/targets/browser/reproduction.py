"""A finding of a browser target as one HTML page, which holds its models, inputs and expected outputs."""

import base64
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import jinja2
import numpy as np

from gpuconform.core.evidence import Evidence
from gpuconform.core.program import Load, Put, Read, Run
from gpuconform.targets.browser import options, release, wire
from gpuconform_cases.case import Array


def files(evidence: Evidence, title: str, version: str, provider: release.Provider) -> dict[str, bytes]:
    names = [f"output {place}" for place in range(len(evidence.expected))]
    data = {
        "bundle": "ort.all.min.mjs" if provider is release.JSEP else "ort.webgpu.min.mjs",
        "setup": options.for_page(evidence.program.options),
        "steps": list(_steps(evidence)),
        "firstOutput": evidence.first_output,
        "mustReject": evidence.must_reject,
        "expected": _packed(dict(zip(names, evidence.expected, strict=True))),
        "bounds": _packed(
            {n: np.asarray(b, np.float64) for n, b in zip(names, evidence.bounds, strict=True)}
        ),
    }
    template = jinja2.Environment(autoescape=True).from_string(_source("reproduction.html"))
    page = template.render(title=title, data=data, scripts=map(_source, ("page/setup.js", "reproduction.js")))
    package = {"private": True, "dependencies": {release.PACKAGE: version}}
    return {"repro.html": page.encode(), "package.json": json.dumps(package, indent=2).encode()}


def _steps(evidence: Evidence) -> Iterator[dict[str, object]]:
    buffers: dict[str, Array] = {}
    step: dict[str, object] = {}
    for instruction in evidence.program.instructions:
        match instruction:
            case Load(model, bytes(source)):
                step |= {"slot": model, "model": _text(source)}
            case Put(buffer, values):
                buffers[buffer] = values
            case Run(_, inputs):
                step["inputs"] = _packed({name: buffers[buffer] for name, buffer in inputs.items()})
            case Read(_, name):
                yield step | {"name": name}


def _source(path: str) -> str:
    return Path(__file__).parent.joinpath(path).read_text(encoding="utf-8")


def _packed(tensors: Mapping[str, Array]) -> dict[str, object]:
    layouts, data = wire.encode(tensors)
    return {"layouts": layouts, "bytes": _text(data)}


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
