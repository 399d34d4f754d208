"""The command that shows a finding again."""

import shlex
from collections.abc import Iterable

from gpuconform.core.configuration import DEFAULT
from gpuconform.core.settings import Settings


def replay_command(
    settings: Settings, target: str, toggle: str, steps: Iterable[object], is_known: bool
) -> str:
    options = [
        ("--target", target),
        *(("--option", f"{key}={value}") for key, value in settings.options),
        ("--toggle", toggle != DEFAULT and toggle),
        ("--subgroup-size", settings.subgroup_size),
        ("--cases", settings.cases_folder),
    ]
    words = [str(word) for option in options if option[1] for word in option]
    if is_known or not settings.shipped_expectations:
        words.append("--no-expectations")
    return shlex.join(["gpuconform", "run", *words, *(f"--replay={step}" for step in steps)])
