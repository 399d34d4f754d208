"""Keeps the oracle's answers: all of them while an op runs, and on disk those for the catalogue."""

import functools
from collections.abc import Callable, Hashable
from importlib import metadata

import gpuconform_cases
from gpuconform import numerics, oracle
from gpuconform.core import configuration, distance, verdict
from gpuconform.core.verdict import Truth
from gpuconform.system import cache
from gpuconform_cases.case import Case


class Memory:
    def __init__(self) -> None:
        self._recent: dict[Hashable, Truth] = {}
        self._disk = cache.memo("oracle")

    def recall(self, case: Case, draw: int, question: Hashable, ask: Callable[[], Truth]) -> Truth:
        if (key := (case, draw, question)) not in self._recent:
            self._recent[key] = self._from_disk(repr(key), ask) if case.in_catalogue else ask()
        return self._recent[key]

    def forget(self) -> None:
        self._recent.clear()

    def _from_disk(self, question: str, ask: Callable[[], Truth]) -> Truth:
        key = f"{_fingerprint()} {question}"
        truth: Truth | None = self._disk.get(key)
        if truth is None:
            truth = ask()
            # Without bounds the oracle may have been killed, which need not happen again.
            if truth.bounds is not None:
                self._disk.set(key, truth)
        return truth


@functools.cache
def _fingerprint() -> str:
    """Of all that has a say in a case's model, inputs, answer and bounds."""
    sources = cache.fingerprint_of(gpuconform_cases, oracle, numerics, configuration, distance, verdict)
    return " ".join([sources, *map(metadata.version, ("numpy", "onnx", "onnxruntime"))])
