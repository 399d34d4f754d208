"""Finds out which of several targets can start, so that one which cannot does not stop the others."""

from dataclasses import replace

from gpuconform.core.configuration import Toggle
from gpuconform.core.errors import USER_ERRORS, BadInput
from gpuconform.core.settings import Settings
from gpuconform.execution import canary
from gpuconform.execution.executor import Executor
from gpuconform.execution.workers import Workers
from gpuconform.targets import registry


def without_unstartable(settings: Settings, workers: Workers) -> tuple[Settings, dict[str, str]]:
    """The settings with the targets that start, and why each of the others does not."""
    targets = {target.name: target for target in map(registry.resolve, settings.targets)}
    # Shards share out the batches of all targets, so each has to plan the same ones.
    if len(targets) == 1 or settings.shard != (1, 1):
        return settings, {}
    problems = {}
    for name, target in targets.items():
        try:
            workers.ask(target, "describe")
            canary.check(Executor(workers, target, Toggle()))
        except USER_ERRORS as error:
            problems[name] = str(error)
    started = tuple(name for name in targets if name not in problems)
    baseline = settings.baseline and registry.resolve(settings.baseline).name
    if baseline in problems or not set(started) - {baseline}:
        raise BadInput("; ".join(f"{name}: {problem}" for name, problem in problems.items()))
    return replace(settings, targets=started), problems
