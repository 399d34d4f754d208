"""The mutation score, and how the command shows it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpuconform.core.errors import one_line
from gpuconform.core.settings import PROFILES
from gpuconform.core.status import Status
from gpuconform.pipeline.mutants.fate import Fate, Outcome

_LEAST_PERCENT = 95
_COLUMNS = ("class", "mutants", "not reached", "equivalent", "caught", "by node tests")
_WRONG_OUTPUT = (Status.MISMATCH, Status.STATE_DEPENDENT, Status.FLAKY)


def weak_classes(fates: Sequence[Fate]) -> str:
    counts = {name: _outcomes(members) for name, members in _by_class(fates).items()}
    weak = [
        name
        for name, count in counts.items()
        if 100 * count[Outcome.CAUGHT] < _LEAST_PERCENT * (count[Outcome.CAUGHT] + count[Outcome.SURVIVED])
    ]
    return f"Under {_LEAST_PERCENT}%: {', '.join(weak)}" if weak else ""


def quick_against_full(fates: Sequence[Fate]) -> str:
    """Empty if quick did not run beside full, or catches enough of what that does."""
    quick, full = ({f.mutant.name for f in fates if f.profile == name and f.catch} for name in PROFILES)
    if all(fate.profile != "quick" for fate in fates) or 100 * len(quick & full) >= _LEAST_PERCENT * len(
        full
    ):
        return ""
    return f"Under {_LEAST_PERCENT}%: quick catches {len(quick & full)} of the {len(full)} that full does"


def lines(fates: Sequence[Fate]) -> Iterator[str]:
    for profile in dict.fromkeys(fate.profile for fate in fates):
        yield f"profile {profile}"
        yield from _of_a_profile([fate for fate in fates if fate.profile == profile])


def _of_a_profile(fates: Sequence[Fate]) -> Iterator[str]:
    for fate in sorted(fates, key=lambda fate: list(Outcome).index(fate.outcome)):
        yield f"{fate.outcome:<11}  {fate.mutant.name}: {one_line(_how(fate), 300)}"
    yield ""
    yield _table_row(*_COLUMNS)
    for name, members in {**_by_class(fates), "all": fates}.items():
        scored, outcomes = [fate for fate in members if fate.outcome.is_scored], _outcomes(members)
        yield _table_row(
            name,
            len(members),
            outcomes[Outcome.NOT_REACHED],
            outcomes[Outcome.EQUIVALENT],
            _share([fate.catch is not None for fate in scored]),
            _share([fate.caught_by_node_tests for fate in scored]),
        )
    catches = [fate.catch for fate in fates if fate.catch]
    wrong = sum(catch.status in _WRONG_OUTPUT for catch in catches)
    yield f"\nOf all {len(fates)}, {len(catches)} were caught, {wrong} of them first by a wrong output.\n"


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
    return "{:<10} {:>7} {:>11} {:>11} {:>13} {:>14}".format(*cells)
