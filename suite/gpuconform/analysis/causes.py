"""Tells from the simulator whether a wrong result lies in the shaders or in what runs them."""

from dataclasses import replace

from gpuconform.core.finding import Blame, Finding
from gpuconform.core.simulation import summary_of
from gpuconform.core.status import Status
from gpuconform.core.verdict import Result


def is_worth_simulating(finding: Finding) -> bool:
    """True for a new wrong result of the driver, unless a cache collision explains it."""
    result = finding.smallest
    is_wrong = bool(result.verdict.flaws) and not result.clash and not result.observation.is_simulated
    is_new = finding.cause.blame is Blame.PROVIDER and not finding.cause.reason
    return is_wrong and is_new and not result.case.has_real_size


def with_simulation(finding: Finding, simulated: Result | None) -> Finding:
    if simulated and simulated.status is Status.PASS and not _inexact(simulated):
        finding = replace(finding, cause=replace(finding.cause, blame=Blame.COMPILER))
    return replace(finding, in_simulator=_in_words(simulated))


def _in_words(simulated: Result | None) -> str:
    if simulated is None or not simulated.status.is_judged:
        return ""
    if simulated.status is Status.PASS:
        or_inexact = f", or an inexact {inexact}" if (inexact := _inexact(simulated)) else ""
        return f"right in the simulator, so the cause is the shader compiler or the driver{or_inexact}"
    if simulated.status is Status.HAZARD:
        return f"right in the simulator, but with a hazard: {simulated.verdict.message}"
    hazards = f"; {summary_of(simulated.observation.hazards)}" if simulated.observation.hazards else ""
    return f"wrong in the simulator too, so it is no fault of the shader compiler or the driver{hazards}"


def _inexact(simulated: Result) -> str:
    simulation = simulated.observation.simulation
    return " or ".join(sorted(simulation.inexact)) if simulation else ""
