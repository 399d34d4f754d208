"""What the executors of a target that packs have in common, within one process."""

import functools

from gpuconform.execution.executor import Explanations
from gpuconform.system import cache


class Sharing:
    def __init__(self, build: str) -> None:
        """`build` names the target's version and environment, on which its keys depend."""
        self._build = build
        self.explanations: Explanations = {}

    @functools.cached_property
    def seen_keys(self) -> dict[str, frozenset[str]]:
        return cache.memo("keys").get(self._build) or {}

    def end_bundle(self) -> None:
        """Keeps the keys for the next run. Another job's may be lost here, which only costs that run time."""
        self.explanations.clear()
        memo = cache.memo("keys")
        memo.set(self._build, (memo.get(self._build) or {}) | self.seen_keys)
