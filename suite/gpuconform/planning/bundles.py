"""Shares the ops out into bundles. One process runs a bundle, and packs its ops' trials together."""

import heapq
from collections.abc import Mapping

# Its cold results are held at once.
_MOST_STEPS = 15_000
# Each takes some forty contexts however small it is, and a GPU's driver makes those one at a time.
_STEPS_WORTH_A_BUNDLE, _ALWAYS_WORTH = 4000, 4


def bundles_of(sizes: Mapping[str, int], jobs: int) -> list[list[str]]:
    """Of about as many steps each, and enough of them that no job is left to finish one alone."""
    steps = sum(sizes.values())
    for_balance = 1 if jobs == 1 else max(jobs, min(2 * jobs, 8))
    worth_it = max(_ALWAYS_WORTH, steps // _STEPS_WORTH_A_BUNDLE)
    count = min(len(sizes), max(min(for_balance, worth_it), -(-steps // _MOST_STEPS)))
    bundles: list[tuple[int, list[str]]] = [(0, []) for _ in range(count)]
    for op in largest_first(sizes):
        size, ops = bundles[0]
        heapq.heapreplace(bundles, (size + sizes[op], [*ops, op]))
    return [ops for _, ops in sorted(bundles, reverse=True)]


def largest_first(sizes: Mapping[str, int]) -> list[str]:
    return sorted(sizes, key=lambda op: -sizes[op])
