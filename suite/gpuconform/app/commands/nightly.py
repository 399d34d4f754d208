"""Run a matrix of targets, versions, subgroup sizes and shards as one run, and say what broke."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from gpuconform.app.options import add_options, settings_from
from gpuconform.core.errors import BadInput, one_of

if TYPE_CHECKING:
    from gpuconform.app.nightly.join import Night
    from gpuconform.app.nightly.matrix import Cell


def configure(parser: argparse.ArgumentParser) -> None:
    add, add_step = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("file", nargs="?", type=Path, default="nightly.toml", metavar="FILE", help="default: %(default)s")
    add_step("--list", action="store_true", help="only print the run's id, seed and cells, as JSON")
    add_step("--cell", metavar="NAME", help="only run this cell")
    add_step("--join", action="store_true", help="only join the cells of every platform, which ran earlier")
    add("--gather", type=Path, metavar="DIR", help="with --join: first copy in the cells' stores below DIR")
    add(
        "--reports",
        type=Path,
        default="nightly-reports",
        metavar="DIR",
        help="for JUnit XML and summary.md (default: ./%(default)s)",
    )
    add_options(add, "--store", "--run-id", "--seed", "-j", "--step-timeout")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.app.nightly import gather, matrix
    from gpuconform.app.nightly.join import Night
    from gpuconform.pipeline.starting import new_run_id
    from gpuconform.store.files import Store

    given, jobs = settings_from(arguments), matrix.read(arguments.file)
    if (arguments.cell is not None or arguments.join) and not given.run_id:
        raise BadInput("--cell and --join need the --run-id that all cells of the night share")
    if arguments.gather and not arguments.join:
        raise BadInput("--gather goes with --join")
    run_id = given.run_id or new_run_id()
    seed = int(f"{datetime.now(UTC):%Y%m%d}") if given.seed is None else given.seed
    settings, cells = replace(given, run_id=run_id, seed=seed), {c.name: c for j in jobs for c in j.cells}
    if arguments.list:
        listed = [
            {"name": name, "platform": c.job.platform, "optional": c.job.optional}
            for name, c in cells.items()
        ]
        print(json.dumps({"run_id": run_id, "seed": seed, "cells": listed}))
        return 0
    if arguments.cell is not None:
        jobs = [(cell := cells[one_of("cell", arguments.cell, cells)]).job]
    planned = [job for job in jobs if arguments.join or job.platform == matrix.THIS_PLATFORM]
    if not planned:
        raise BadInput(f"nothing of that is for this platform, {matrix.THIS_PLATFORM}")
    night, reports = Night(settings, run_id, Store(settings.store), planned), arguments.reports.absolute()
    try:
        reports.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write to {reports}: {error.strerror}") from None
    night.store.create()
    if arguments.cell is not None:
        return _run_cell(night, cell, reports)
    if arguments.gather:
        night.notes += gather.gather(arguments.gather, night.store, run_id)
    if not arguments.join:
        night.notes += _left_out([job.name for job in jobs if job not in planned])
        for found in night.stored_shards():
            for cell in found.job.cells:
                if found.problem_of(cell) == "lost":
                    _run_cell(night, cell, reports)
    return _conclude(night, reports)


def _left_out(names: Sequence[str]) -> list[str]:
    return [f"Not run, since they are for other platforms: {', '.join(names)}"] if names else []


def _run_cell(night: "Night", cell: "Cell", reports: Path) -> int:
    from gpuconform.app.nightly import cells

    print(f"gpuconform: cell {cell.name}", file=sys.stderr)
    try:
        return cells.run_cell(cell, night.settings, reports)
    except cells.Failed as failure:
        night.notes.append(f"{cell.name}: {failure}")
        print(f"gpuconform: {night.notes[-1]}", file=sys.stderr)
        return 2


def _conclude(night: "Night", reports: Path) -> int:
    from gpuconform.app.nightly.conclusion import Conclusion
    from gpuconform.system import outputs

    night.join()
    conclusion = Conclusion(night)
    summary = conclusion.summary().encode()
    outputs.write(reports / "summary.md", summary)
    sys.stdout.buffer.write(summary)
    return conclusion.exit_status
