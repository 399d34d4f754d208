"""The mutation score, and how the command shows it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpuconform.core.status import Status
from gpuconform.pipeline.mutants.fate import Fate, Outcome

_COLUMNS = ("class", "mutants", "not run", "equivalent", "caught", "by node tests")
_WRONG_OUTPUT = (Status.MISMATCH, Status.STATE_DEPENDENT, Status.FLAKY)


def weak_classes(fates: Sequence[Fate], least_percent: int) -> list[str]:
    counts = {name: _outcomes(members) for name, members in _by_class(fates).items()}
    return [
        name
        for name, count in counts.items()
        if 100 * count[Outcome.CAUGHT] < least_percent * (count[Outcome.CAUGHT] + count[Outcome.SURVIVED])
    ]


def lines(fates: Sequence[Fate]) -> Iterator[str]:
    for fate in sorted(fates, key=lambda fate: list(Outcome).index(fate.outcome)):
        yield f"{fate.outcome:<10}  {fate.mutant.name}: {_how(fate)}"
    yield ""
    yield _table_row(*_COLUMNS)
    for name, members in {**_by_class(fates), "all": fates}.items():
        scored, outcomes = [fate for fate in members if fate.outcome.is_scored], _outcomes(members)
        yield _table_row(
            name,
            len(members),
            outcomes[Outcome.NOT_RUN],
            outcomes[Outcome.EQUIVALENT],
            _share([fate.catch is not None for fate in scored]),
            _share([fate.caught_by_node_tests for fate in scored]),
        )
    catches = [fate.catch for fate in fates if fate.catch]
    wrong = sum(catch.status in _WRONG_OUTPUT for catch in catches)
    yield f"\nOf all {len(fates)}, {len(catches)} were caught, {wrong} of them first by a wrong output."


def _how(fate: Fate) -> str:
    if not (catch := fate.catch):
        return fate.explanation
    return f"{catch.status} in {catch.case_id} ({catch.mode})"


def _by_class(fates: Sequence[Fate]) -> dict[str, Sequence[Fate]]:
    names = dict.fromkeys(fate.mutant.fault_class for fate in fates)
    return {name: [fate for fate in fates if fate.mutant.fault_class == name] for name in names}


def _outcomes(fates: Sequence[Fate]) -> Counter[Outcome]:
    return Counter(fate.outcome for fate in fates)


def _share(caught: Sequence[bool]) -> str:
    return f"{sum(caught)}/{len(caught)} {100 * sum(caught) // len(caught):3}%" if caught else "-"


def _table_row(*cells: object) -> str:
    return "{:<10} {:>7} {:>8} {:>11} {:>13} {:>14}".format(*cells)
