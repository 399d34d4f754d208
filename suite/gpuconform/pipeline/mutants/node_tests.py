"""Whether ONNX's own node tests would catch a mutant, for comparison."""

from onnx.backend.test.runner import Runner

from gpuconform.core.trial import Step
from gpuconform.execution.examiner import Examiner
from gpuconform_cases import catalogue
from gpuconform_cases.case import Case

# The defaults of ONNX's runner.
_RTOL, _ATOL = 1e-3, 1e-7


def catch(op: str, mutant: Examiner, sound: Examiner) -> bool:
    return any(not _passes(mutant, test) and _passes(sound, test) for test in catalogue.node_tests_of(op))


def _passes(examiner: Examiner, test: Case) -> bool:
    if (outputs := examiner.alone(Step.of(test)).observation.outputs) is None:
        return False
    try:
        Runner.assert_similar_outputs(test.expected(0) or [], outputs, _RTOL, _ATOL)
    except AssertionError:
        return False
    return True
