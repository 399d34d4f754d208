"""A finding of a browser target as one HTML page, which holds its models, inputs and expected outputs."""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import numpy as np

from gpuconform.core.evidence import Evidence
from gpuconform.core.program import Instruction, Put, Run
from gpuconform.targets.browser import options, release, wire
from gpuconform.targets.steps import StoredStep, steps_of
from gpuconform_cases.case import Array


def files(evidence: Evidence, title: str, version: str, provider: release.Provider) -> dict[str, bytes]:
    names = [f"output {place}" for place in range(len(evidence.expected))]
    data = {
        "bundle": "ort.all.min.mjs" if provider is release.JSEP else "ort.webgpu.min.mjs",
        "module": provider.module,
        "setup": options.for_page(evidence.program.options),
        "steps": list(map(_step, steps_of(evidence), evidence.program.blocks())),
        "firstOutput": evidence.first_output,
        "mustReject": evidence.must_reject,
        "expected": _packed(dict(zip(names, evidence.expected, strict=True))),
        "bounds": _packed(
            {n: np.asarray(b, np.float64) for n, b in zip(names, evidence.bounds, strict=True)}
        ),
    }
    template = jinja2.Environment(autoescape=True).from_string(_source("reproduction.html"))
    scripts = map(_source, ("page/setup.js", "page/resident.js", "reproduction.js"))
    page = template.render(title=title, data=data, scripts=scripts)
    package = {"private": True, "dependencies": {release.PACKAGE: version}}
    return {"repro.html": page.encode(), "package.json": json.dumps(package, indent=2).encode()}


def _step(step: StoredStep, block: Sequence[Instruction]) -> dict[str, object]:
    shared = {"name": step.name, "slot": step.load.model, "model": _text(step.source)}
    if not step.load.captured:
        return shared | {"inputs": _packed(step.feeds)}
    [run] = (each for each in block if isinstance(each, Run))
    puts = _packed({each.buffer: each.values for each in block if isinstance(each, Put)})
    return shared | {
        "captured": {"puts": puts, "inputs": [*run.inputs.items()], "outputs": [*run.outputs.items()]}
    }


def _source(path: str) -> str:
    return Path(__file__).parent.joinpath(path).read_text(encoding="utf-8")


def _packed(tensors: Mapping[str, Array]) -> dict[str, object]:
    layouts, data = wire.encode(tensors)
    return {"layouts": layouts, "bytes": list(map(_text, data))}


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
