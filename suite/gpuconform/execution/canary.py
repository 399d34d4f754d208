"""Tries a target on trivial models before a run, so that a bad option or a blind log is no finding."""

from gpuconform.core.errors import BadInput, one_line
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.trial import Step
from gpuconform.execution.executor import Executor
from gpuconform_cases import catalogue

# Several, since any one kernel may be what is broken.
_CASES = ("Add/broadcast", "Relu/plain", "MatMul/plain", "Softmax/last_axis")


def check(executor: Executor) -> None:
    name, problem = executor.target.name, ""
    for case_id in _CASES:
        first, again = executor.run([Step.of(catalogue.find(case_id))] * 2)
        if first.ending is not Ending.RESULT:
            problem = problem or f"cannot run even {case_id}: {first.message}"
        elif executor.target.shows_keys and not (_shows_a_key(first) and _shows_a_key(again)):
            problem = "does not show the shaders that it runs, so no cache could be proved cold"
        else:
            return
    given = f" with {executor.toggle.name}" if executor.toggle.options else ""
    raise BadInput(one_line(f"{name}{given} {problem}", 600))


def _shows_a_key(seen: Observation) -> bool:
    return any(shader.key for shader in seen.shaders)
