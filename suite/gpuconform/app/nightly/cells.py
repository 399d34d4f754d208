"""Runs the pieces of a night, each in a process of its own, since each may set up the driver differently."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from gpuconform.app.nightly.matrix import Cell, MatrixJob
from gpuconform.app.session import through_pytest
from gpuconform.core.errors import USER_ERRORS, one_line
from gpuconform.core.settings import JOIN, Settings
from gpuconform.pipeline.starting import begin
from gpuconform.report import terminal
from gpuconform.system.worker import die_with_parent

T = TypeVar("T")


class Failed(Exception):
    """One piece of the night came to no end. The others go on."""


def run_cell(cell: Cell, night: Settings, reports: Path) -> int:
    """Its exit status, which is that of `gpuconform run`."""
    return _apart(_run, cell.job.settings(night, cell.number), reports / f"{cell.name}.xml")


def hunt_across_ops(job: MatrixJob, night: Settings) -> None:
    _apart(_hunt, job.settings(night, JOIN))


def _run(settings: Settings, junit: Path) -> int:
    more = [f"--junitxml={junit}", f"--junit-prefix={junit.stem}"]
    return through_pytest(settings, more).exit_status


def _hunt(settings: Settings) -> None:
    run = begin(settings)
    run.run_here()
    for total in run.totals.values():
        for line in (*terminal.describe_failures(total), *map(one_line, total.notes)):
            print(line)


def _apart(function: Callable[..., T], *arguments: object) -> T:
    """Arguments go through a pipe, so a store's credentials are on no command line."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, die_with_parent, (os.getpid(),)) as process:
        try:
            return process.submit(function, *arguments).result()
        except Exception as error:
            raise Failed(one_line(error if isinstance(error, USER_ERRORS) else repr(error))) from None
