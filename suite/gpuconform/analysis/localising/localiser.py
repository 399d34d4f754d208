"""Names the bad nodes of any case, such as a generated graph, as `check` does those of a user's model."""

from pathlib import Path

import onnx

from gpuconform.analysis.localising.diagnosis import Diagnosis, diagnose
from gpuconform.analysis.localising.records import CheckContext
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result
from gpuconform.execution.examiner import Examiner
from gpuconform.models import preparing, subject
from gpuconform.models.case import InputSet
from gpuconform.models.selection import ModelFile
from gpuconform.oracle.client import Oracle
from gpuconform.planning.programs import feeds_of


def localise(examiner: Examiner, oracle: Oracle, failed: Result, scratch: Path) -> Diagnosis:
    """Of a cold result. The pieces in the diagnosis keep their tensors in `scratch`, an empty folder."""
    sets = [InputSet(feeds_of(failed.step), examiner.truth(failed.step))]
    onnx.save(failed.case.model(), file := scratch / "model.onnx")
    origin = ModelFile(file, failed.case.id, preparing.read(file), [file])
    model = subject.of_file(origin, lambda _: sets, oracle, scratch)
    context = CheckContext(examiner, oracle, model.inspector, model.case.level, lambda *_: None)
    return diagnose(context, [failed], lambda _: model.flat_run_of(Step.of(model.case)))
