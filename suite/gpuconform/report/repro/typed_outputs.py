"""Declares the outputs of a finding's models, without which `onnx.checker` refuses them."""

import contextlib
from dataclasses import replace

import onnx
from onnx import helper

from gpuconform.core.evidence import Evidence
from gpuconform.core.program import Load
from gpuconform.targets.steps import StoredStep, steps_of


def declared(evidence: Evidence) -> Evidence:
    # A model's last step may be the only one whose answer is known.
    steps = {step.load.model: step for step in sorted(steps_of(evidence), key=lambda s: bool(s.answer))}
    sources = {model: _typed(step) for model, step in steps.items()}
    instructions = tuple(
        replace(i, source=sources.get(i.model, i.source)) if isinstance(i, Load) else i
        for i in evidence.program.instructions
    )
    return replace(evidence, program=replace(evidence.program, instructions=instructions))


def _typed(step: StoredStep) -> bytes:
    """As ONNX infers them. For an op that it does not know, by the type and rank of the oracle's answer."""
    model = inferred = onnx.load_model_from_string(step.source)
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        inferred = onnx.shape_inference.infer_shapes(model)
    for place, (output, guess) in enumerate(zip(model.graph.output, inferred.graph.output, strict=True)):
        if output.type.tensor_type.HasField("shape"):
            continue
        if step.answer and not guess.type.tensor_type.HasField("shape"):
            due = step.answer[place]
            kind = helper.np_dtype_to_tensor_dtype(due.dtype)
            guess = helper.make_tensor_value_info(output.name, kind, [None] * due.ndim)
        output.CopyFrom(guess)
    return bytes(model.SerializeToString())
