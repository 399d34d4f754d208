"""The oracle's side of its worker process."""

import functools
import warnings
from pathlib import Path

import numpy as np

from gpuconform.core.errors import one_line
from gpuconform.core.verdict import Truth
from gpuconform.oracle import truth
from gpuconform.oracle.inspection import Inspection
from gpuconform.oracle.question import Question
from gpuconform_cases.case import Feeds, ModelSource


class OracleService:
    def __init__(self) -> None:
        np.seterr(all="ignore")
        warnings.simplefilter("ignore")

    def answer(self, question: Question) -> Truth:
        return truth.answer(question)

    def on_cpu(self, source: ModelSource, feeds: Feeds) -> Truth:
        return truth.on_cpu(source, feeds)

    def in_numpy(self, source: ModelSource, feeds: Feeds) -> Truth:
        try:
            return Truth(truth.nodewise(source, use_cpu=False).run(feeds), source="numpy")
        except Exception as error:
            return Truth(problem=one_line(f"{type(error).__name__}: {error}"))

    def inspect(self, file: Path, use_cpu: bool, question: str, *arguments: object) -> object:
        return getattr(_inspection(file, use_cpu), question)(*arguments)


_inspection = functools.lru_cache(maxsize=1)(Inspection)
