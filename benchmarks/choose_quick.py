"""Chooses the cases of the quick profile from stored runs of the full one on `ort`, and writes their list.

python benchmarks/choose_quick.py STORE RUN...

Where several runs have a verdict on the same step, the last one named counts.
"""

import argparse
import contextlib
import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping

from gpuconform.core.configuration import DEFAULT, SIMULATED
from gpuconform.core.lowered_limits import LOWERED_LIMITS
from gpuconform.core.poses import POSES
from gpuconform.core.settings import Settings
from gpuconform.core.status import Mode, Status
from gpuconform.execution.examiners import Examiners
from gpuconform.pipeline.job import Job
from gpuconform.pipeline.picking import past_a_limit
from gpuconform.pipeline.starting import start_job
from gpuconform.planning.profiles import LARGE_ELEMENTS, QUICK_LIST
from gpuconform.store.files import Row, Store
from gpuconform.store.reader import Reader
from gpuconform_cases import catalogue
from gpuconform_cases.family import FamilyCase

Features = set[Hashable]
Verdicts = Mapping[FamilyCase, Row]

_COLUMNS = ("case_id", "mode", "toggle", "status", "kernels", "shader_hashes", "ways_taken")
# These vary the driver, and the provider only copies its subgroup size into the same shaders.
_OF_THE_DRIVER = ("subgroup-4", "subgroup-16")


def verdicts_by_way(reader: Reader, runs: list[str]) -> dict[str, Verdicts]:
    """For each toggle, and for each mode without one, the small cases that were judged, in their order."""
    rows: defaultdict[str, dict[str, Row]] = defaultdict(dict)
    for run in runs:
        for row in reader.scanner.read("results", run, _COLUMNS).to_pylist():
            rows[row["mode"] if row["toggle"] == DEFAULT else row["toggle"]][row["case_id"]] = row
    cases = [case for family in catalogue.all_families().values() for case in family.cases]
    return {
        way: {
            case: row
            for case in cases
            if (row := by_id.get(case.id))
            and row["status"] in (Status.PASS, Status.MISMATCH)
            and case.elements <= LARGE_ELEMENTS
        }
        for way, by_id in rows.items()
    }


def shaders(row: Row) -> Features:
    return set(row["shader_hashes"])


def shaders_and_values(case: FamilyCase, row: Row) -> Features:
    """A value counts once for each kernel, since another kernel has other code for it."""
    places = row["kernels"] or [case.op]
    return shaders(row) | {(place, *change) for place in places for change in case.changes.items()}


def posed_only(case: FamilyCase, row: Row, plain_branches: Features) -> Features:
    """As for a cold case, but of only the kernels whose branches no case takes without a pose."""
    branches = set(row["ways_taken"]) - plain_branches
    kernels = {str(branch).partition(":")[0] for branch in branches}
    own = {key for kernel, key in zip(row["kernels"], row["shader_hashes"], strict=True) if kernel in kernels}
    values = {("posed", kernel, *change) for kernel in kernels for change in case.changes.items()}
    return branches | own | values


def cover(features: Mapping[FamilyCase, Features], seen: Features) -> list[FamilyCase]:
    """Few cases that have all the features not yet `seen`. Among equals the first is taken."""
    chosen = []
    for least in (8, 4, 3, 2, 1):
        for case, own in features.items():
            if len(own - seen) >= least:
                chosen.append(case)
                seen |= own
    return chosen


def for_other_targets(judged: Verdicts) -> Iterator[FamilyCase]:
    """Of each family that the provider does not run, a case in f16 and the largest."""
    for family in catalogue.all_families().values():
        if judged.keys().isdisjoint(family.cases):
            small = [
                case for case in family.cases if case.elements <= LARGE_ELEMENTS and not case.must_reject
            ]
            yield from [case for case in small if "float16" in case.dtypes][:1]
            yield from sorted(small, key=lambda case: -case.elements)[:1]


def choose(ways: Mapping[str, Verdicts], job: Job) -> dict[str, list[FamilyCase]]:
    cold = {case: shaders_and_values(case, row) for case, row in ways[Mode.COLD].items()}
    # A case that is wrong already hides a further fault, so it only fills the gaps.
    passing = {case: own for case, own in cold.items() if ways[Mode.COLD][case]["status"] == Status.PASS}
    seen = {feature for case, own in passing.items() if case.is_base or case.is_corner for feature in own}
    chosen = {
        str(Mode.COLD): [*cover(passing, seen), *cover(cold, seen), *for_other_targets(ways[Mode.COLD])]
    }
    poses = {pose.toggle for pose in POSES.values()}
    plain_branches = {branch for row in ways[SIMULATED].values() for branch in row["ways_taken"]}

    def features(way: str, case: FamilyCase, row: Row) -> Features:
        if way in LOWERED_LIMITS:
            return {(way, kernel) for kernel, _ in past_a_limit(job, "ort", way, [case])[case]}
        if way in poses:
            return posed_only(case, row, plain_branches)
        # A guard that is broken shows as a hazard only in a case that meets it.
        return set(row["ways_taken"]) if way == SIMULATED else shaders(row)

    toggles = sorted(ways.keys() - {*Mode, *_OF_THE_DRIVER}, key=lambda name: (name == "combined", name))
    for way in [Mode.CAPTURED, *toggles]:
        chosen[way] = cover({case: features(way, case, row) for case, row in ways[way].items()}, seen)
        if way not in (*poses, SIMULATED, *LOWERED_LIMITS):
            chosen[Mode.COLD] += chosen[way]
    return {way: cases for way, cases in chosen.items() if cases}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("runs", nargs="+", metavar="run")
    arguments = parser.parse_args()
    lines = [
        "# Written by benchmarks/choose_quick.py. Base points and corners run cold without being listed."
    ]
    ways, settings = (
        verdicts_by_way(Reader(Store(arguments.store)), arguments.runs),
        Settings(targets=("ort",)),
    )
    with contextlib.closing(Examiners(settings)) as examiners:
        chosen = choose(ways, start_job(settings, examiners))
    for way, cases in chosen.items():
        ids = sorted({case.id for case in cases})
        lines += ["", f"{way} = [", *(f"{json.dumps(text)}," for text in ids), "]"]
        print(f"{way}: {len(ids):,} cases")
    QUICK_LIST.write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
