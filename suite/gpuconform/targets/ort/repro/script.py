"""Writes `repro.py`: a finding's program as straight-line calls of onnxruntime."""

import re
import textwrap
from collections.abc import Iterator
from importlib import metadata

import numpy as np

from gpuconform.core.configuration import Options
from gpuconform.core.evidence import Evidence
from gpuconform.core.program import Load, Put, Read, Run
from gpuconform.core.status import Status
from gpuconform.store.evidence import paths_in, tensor_path
from gpuconform.targets.ort import errors
from gpuconform.targets.ort.build import DISTRIBUTION, WHEEL
from gpuconform.targets.ort.options import OPTIMIZATION, OPTIMIZATION_LEVELS
from gpuconform.targets.ort.repro import literals, tolerance
from gpuconform.targets.ort.repro.templates import render
from gpuconform_cases.case import Array
from gpuconform_webgpu import driver

_SHORT_LINES = 40
# GitHub takes 65,536 characters in an issue, and the report needs some of them.
_PASTEABLE_CHARACTERS = 50_000
_PIN = re.compile(r"[\w.-]+==[\w.+!-]+", re.ASCII)


def files(evidence: Evidence, explaining: Options, *, is_release: bool) -> dict[str, bytes]:
    """Nothing for a result that is no fault in WebGPU's numbers, such as a node that left it."""
    if not Status(evidence.status).fails:
        return {}
    options = {**(explaining if evidence.status == Status.ERROR else {}), **evidence.program.options}
    for room, is_dense in ((_PASTEABLE_CHARACTERS, False), (_PASTEABLE_CHARACTERS, True), (0, False)):
        text = _script(_Writer(evidence, room, is_dense), options, is_release)
        if len(text) <= _PASTEABLE_CHARACTERS and (is_dense or text.count("\n") <= _SHORT_LINES):
            break
    return {"repro.py": text.encode()}


class _Writer:
    """Turns instructions into statements. What does not fit in `room` characters is read from its file."""

    def __init__(self, evidence: Evidence, room: int, is_dense: bool) -> None:
        self.evidence, self._room, self._is_dense = evidence, room, is_dense
        self.reads_files = False
        self.loads: dict[str, Load] = {}
        self._on_host: dict[str, str] = {}
        """An expression for each buffer whose values are not on the device yet."""
        self._on_device: dict[str, str] = {}
        self._bound: dict[str, Run] = {}

    def blocks(self) -> Iterator[list[str]]:
        """The statements up to each `Read`. The last leave its buffers in `outputs`."""
        program = self.evidence.program
        statements: list[str] = []
        for instruction, path in zip(program.instructions, paths_in(program), strict=True):
            match instruction:
                case Load(model) if model not in self.loads:
                    self.loads[model] = instruction
                    statements.append(self._load(instruction, path))
                case Put(buffer) if buffer in self.evidence.seeded:
                    self._on_host[buffer] = literals.seeded(self.evidence.seeded[buffer])
                case Put(buffer, values):
                    self._on_host[buffer] = self.tensor(values, path)
                case Run(model):
                    run = self._run_on_device if self.loads[model].resident else self._run
                    statements += run(instruction)
                case Read():
                    yield statements
                    statements = []

    def tensor(self, values: Array, path: str) -> str:
        is_constant = values.size and values.dtype.kind in "biuf" and (values == values.flat[0]).all()
        if (values.size <= self._room or is_constant) and (text := literals.array(values)):
            return text
        self.reads_files = True
        return f"tensor({path!r})"

    def _name(self, model: str) -> str:
        return f"model_{list(self.loads).index(model)}"

    def _load(self, load: Load, path: str) -> str:
        assert isinstance(load.source, bytes)
        if len(load.source) <= self._room and (text := literals.model(load.source)):
            model = f"parse_model({text})"
        else:
            model, self.reads_files = f"onnx.load(f'{{HERE}}/{path}')", True
        capture = ", capture=True" if load.captured else ""
        if self.evidence.seeded:
            return f"model = {model}\n{self._name(load.model)} = load(model, {sorted(load.under_test)})"
        return f"{self._name(load.model)} = load({model}, {sorted(load.under_test)}{capture})"

    def _run(self, run: Run) -> list[str]:
        feeds = [f"{name!r}: {self._on_host[buffer]}" for name, buffer in run.inputs.items()]
        start = "" if self._is_dense or len(feeds) < 2 else "\n    "
        joined = start + f",{start or ' '}".join(feeds)
        if self.evidence.seeded:
            return [f"feeds = {{{joined}}}", f"outputs = {self._name(run.model)}.run(None, feeds)"]
        return [f"outputs = {self._name(run.model)}.run({list(run.outputs)}, {{{joined}}})"]

    def _run_on_device(self, run: Run) -> list[str]:
        model, puts = self._name(run.model), []
        for buffer in dict.fromkeys([*run.inputs.values(), *run.outputs.values()]):
            if values := self._on_host.pop(buffer, None):
                if buffer in self._on_device:
                    puts.append(f"{self._on_device[buffer]}.update_inplace({values})")
                else:
                    self._on_device[buffer] = f"buffer_{len(self._on_device)}"
                    puts.append(f"{self._on_device[buffer]} = on_device({model}, {values})")
        statements = ["; ".join(puts)] if self._is_dense and puts else puts
        if self._bound.get(run.model) != run:
            self._bound[run.model] = run
            inputs, outputs = (
                ", ".join(f"{name!r}: {self._on_device[buffer]}" for name, buffer in buffers.items())
                for buffers in (run.inputs, run.outputs)
            )
            statements.append(f"{model}_io = bind({model}, {{{inputs}}}, {{{outputs}}})")
        return [
            *statements,
            f"{model}.run_with_iobinding({model}_io); outputs = {model}_io.copy_outputs_to_cpu()",
        ]


def _script(writer: _Writer, options: Options, is_release: bool) -> str:
    evidence = writer.evidence
    *history, victim = writer.blocks()
    checks = [] if evidence.must_reject else list(_checks(writer, len(history)))
    is_resident = any(load.resident for load in writer.loads.values())
    return render(
        "repro.py.jinja",
        evidence=evidence,
        pins=_pins(evidence, is_release),
        variables={
            "ORT_DISABLE_TELEMETRY": "1",
            "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
            **evidence.environment,
        },
        lavapipe=evidence.adapter == "llvmpipe" and driver.software_prefix().name,
        level=OPTIMIZATION_LEVELS.get(options.get(OPTIMIZATION, "")),
        options={key: value for key, value in options.items() if key != OPTIMIZATION},
        is_plugin=WHEEL not in evidence.versions,
        is_resident=is_resident,
        reads_files=writer.reads_files,
        history=list(map(_indented, history)),
        victim=_indented(victim) if evidence.must_reject else "\n".join(victim),
        checks=checks,
        has_bounds=any(check.startswith("check(") for check in checks),
        no_refusal=errors.NO_REFUSAL.pattern,
    )


def _indented(statements: list[str]) -> str:
    return textwrap.indent("\n".join(statements), "    ")


def _pins(evidence: Evidence, is_release: bool) -> list[str]:
    versions = {name: metadata.version(name) for name in ("numpy", "onnx")} | dict(evidence.versions)
    pins = (f"{name}=={version}" for name, version in versions.items() if is_release or name != DISTRIBUTION)
    return list(filter(_PIN.fullmatch, pins))


def _checks(writer: _Writer, step: int) -> Iterator[str]:
    evidence = writer.evidence
    if evidence.seeded:
        yield "cpu = ort.InferenceSession(model.SerializeToString(), providers=['CPUExecutionProvider'])"
        yield "expected = cpu.run(None, feeds)"
        for place, largest in enumerate(evidence.bounds):
            pair = f"outputs[{place}], expected[{place}]"
            yield f"np.testing.assert_allclose({pair}, rtol=0, atol={1.05 * float(largest):.2g}, strict=True)"
        return
    tolerances = tolerance.uniform(evidence)
    for place, (values, bound) in enumerate(
        zip(evidence.expected, tolerance.bounds_of(evidence), strict=True)
    ):
        got = f"outputs[{int(evidence.first_output) + place}]"
        due = writer.tensor(values, tensor_path(step, "output", place))
        if not bound.any():
            yield f"np.testing.assert_array_equal({got}, {due}, strict=True)"
        elif tolerances:
            yield f"np.testing.assert_allclose({got}, {due}, rtol=0, atol={tolerances[place]}, strict=True)"
        else:
            with np.errstate(over="ignore"):
                rounded_up = np.where(bound > 0, np.nextafter(bound.astype(np.float32), np.inf), 0)
            yield f"check({got}, {due}, {writer.tensor(rounded_up, tensor_path(step, 'bound', place))})"
