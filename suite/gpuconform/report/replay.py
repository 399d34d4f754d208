"""The command that shows a finding again."""

import shlex
from collections.abc import Iterable

from gpuconform.core.configuration import DEFAULT
from gpuconform.core.settings import Settings


def replay_command(
    settings: Settings, target: str, toggle: str, steps: Iterable[object], ignoring_known: bool
) -> str:
    """Unless it ignores the known faults, one of them may excuse the steps."""
    options = [
        ("--target", target),
        *(("--option", f"{key}={value}") for key, value in settings.options),
        ("--toggle", toggle != DEFAULT and toggle),
        ("--subgroup-size", settings.subgroup_size),
        ("--cases", settings.cases_folder),
        *(("--families", path) for path in settings.families),
        ("--step-timeout", settings.step_timeout != Settings.step_timeout and settings.step_timeout),
    ]
    words = [str(word) for option in options if option[1] for word in option]
    if ignoring_known:
        words.append("--no-expectations")
    else:
        words += ["--no-expectations"] * (not settings.shipped_expectations)
        words += (f"--expectations={path}" for path in settings.expectations)
    return shlex.join(["gpuconform", "run", *words, *(f"--replay={step}" for step in steps)])
