"""Tries a target on trivial models before a run, so that a bad option or a blind log is no finding."""

from gpuconform.core.errors import BadInput, one_line
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.trace import DeviceRequest, Dispatch
from gpuconform.core.trial import Step
from gpuconform.execution.executor import Executor
from gpuconform_cases import catalogue

# Several, since any one kernel may be what is broken.
_CASES = ("Add/broadcast", "Relu/plain", "MatMul/plain", "Softmax/last_axis")


def check(executor: Executor) -> None:
    name, problem = executor.target.name, ""
    if executor.lacks:
        return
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


def tap_problem(executor: Executor) -> str:
    """Why the tap cannot be trusted, if it cannot. A wrong guess at a structure's layout fails silently."""
    problems = []
    for case_id in _CASES:
        try:
            _, again = (executor.run([Step.of(catalogue.find(case_id))])[0] for _ in range(2))
        except RuntimeError as error:
            return str(error).strip().rpartition("\n")[2]
        if not (problem := _misread(again, is_traced=executor.tap.traces)):
            return ""
        problems.append(problem)
    return problems[0]


def _misread(seen: Observation, *, is_traced: bool) -> str:
    if seen.failure:
        return seen.message
    if any(isinstance(record, DeviceRequest) and not record.was_kept for record in seen.trace):
        return "a second context did not get the first one's device"
    dispatches = [record for record in seen.trace if isinstance(record, Dispatch)]
    sources = {shader.source.strip() for shader in seen.shaders}
    is_whole = all(d.shader.source.strip() in sources and all(d.grid) and d.bindings for d in dispatches)
    return "" if not is_traced or (dispatches and is_whole) else "its trace lacks the shaders that ran"


def _shows_a_key(seen: Observation) -> bool:
    return any(shader.key for shader in seen.shaders)
