"""The mutation score, and how the command shows it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpuconform.app.mutants.trying import Fate

LEAST_PERCENT = 95


def weak_classes(fates: Sequence[Fate]) -> list[str]:
    return [
        name
        for name, members in _by_class(fates).items()
        if 100 * _caught(members) < LEAST_PERCENT * sum(fate.is_scored for fate in members)
    ]


def lines(fates: Sequence[Fate]) -> Iterator[str]:
    for fate in fates:
        if fate.caught_by:
            also = "; node tests too" if fate.caught_by_node_tests else ""
            yield f"caught    {fate.fault.name}: {fate.caught_by}, by {fate.steps}{also}"
    for fate in sorted(fates, key=lambda fate: fate.is_scored):
        if not fate.caught_by:
            yield f"{'SURVIVED' if fate.is_scored else 'harmless'}  {fate.fault.name}: {fate.explanation}"
    yield ""
    yield _table_row("class", "mutants", "harmless", "suite", "node tests", "first caught by")
    for name, members in {**_by_class(fates), "all": fates}.items():
        scored = [fate for fate in members if fate.is_scored]
        modes = Counter(fate.caught_by for fate in scored if fate.caught_by).most_common()
        yield _table_row(
            name,
            len(members),
            len(members) - len(scored),
            _share(_caught(scored), len(scored)),
            _share(sum(fate.caught_by_node_tests for fate in scored), len(scored)),
            ", ".join(f"{mode} {count}" for mode, count in modes if name != "all"),
        )
    yield "\nOnly a wrong output is a catch. An error, a crash or a timeout is not."
    if weak := weak_classes(fates):
        yield f"Under {LEAST_PERCENT}%: {', '.join(weak)}"


def _by_class(fates: Sequence[Fate]) -> dict[str, Sequence[Fate]]:
    kinds = dict.fromkeys(fate.fault.kind for fate in fates)
    return {kind: [fate for fate in fates if fate.fault.kind is kind] for kind in kinds}


def _caught(fates: Sequence[Fate]) -> int:
    return sum(bool(fate.caught_by) for fate in fates)


def _share(count: int, total: int) -> str:
    return f"{count}/{total} {100 * count // total:3}%" if total else "-"


def _table_row(*cells: object) -> str:
    return "{:<10} {:>7} {:>8} {:>13} {:>13}  {}".format(*cells).rstrip()
