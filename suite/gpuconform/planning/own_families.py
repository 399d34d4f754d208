"""Loads a user's families from their file. They stay out of the catalogue, whose sample they would shift."""

import runpy
import traceback
from dataclasses import replace
from pathlib import Path

from gpuconform.core.errors import BadInput
from gpuconform_cases import catalogue
from gpuconform_cases.family import FAMILIES, Family


def load(path: Path) -> list[Family]:
    if not path.is_file():
        raise BadInput(f"--families takes a Python file, and {path} is none")
    shipped = catalogue.all_families().keys()
    try:
        runpy.run_path(str(path))
        own = [replace(family, is_shipped=False) for id_, family in FAMILIES.items() if id_ not in shipped]
        # So that a mistake shows now, and not in the middle of a run.
        for case in (case for family in own for case in family.cases if case.is_base):
            case.model(), case.feeds(0)
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise BadInput(f"{place}: {type(error).__name__}: {error}") from None
    finally:
        for id_ in FAMILIES.keys() - shipped:
            del FAMILIES[id_]
    if not own:
        raise BadInput(f"{path} declares no family; decorate a builder with gpuconform_cases.family.family")
    if empty := [family.id for family in own if not family.cases]:
        raise BadInput(f"{path}: no parameters of {empty[0]} make a valid model")
    return own
