"""Shares the ops out into bundles. One process runs a bundle, and packs its ops' trials together."""

import heapq
from collections.abc import Mapping

# Its cold results are held at once.
_MOST_CASES = 1500
# Each takes some forty contexts however small it is, and a GPU's driver makes those one at a time.
_CASES_WORTH_A_BUNDLE, _ALWAYS_WORTH = 400, 4


def bundles_of(sizes: Mapping[str, int], jobs: int) -> list[list[str]]:
    """Of about as many cases each, and enough of them that no job is left to finish one alone."""
    for_balance = 1 if jobs == 1 else max(jobs, min(2 * jobs, 8))
    cases = sum(sizes.values())
    worth_it = max(_ALWAYS_WORTH, cases // _CASES_WORTH_A_BUNDLE)
    count = min(len(sizes), max(min(for_balance, worth_it), -(-cases // _MOST_CASES)))
    bundles: list[tuple[int, list[str]]] = [(0, []) for _ in range(count)]
    for op in largest_first(sizes):
        size, ops = bundles[0]
        heapq.heapreplace(bundles, (size + sizes[op], [*ops, op]))
    return [ops for _, ops in sorted(bundles, reverse=True)]


def largest_first(sizes: Mapping[str, int]) -> list[str]:
    return sorted(sizes, key=lambda op: -sizes[op])
