"""Lists the cases on which the two oracles disagree, or that the oracle cannot bound. It needs no GPU.

python benchmarks/oracles.py [--op NAME]... [--drawn N] [--seed N]
"""

import argparse
import collections
import contextlib
import sys
import time
from collections.abc import Iterator

from gpuconform.core.configuration import Precision
from gpuconform.core.status import Status
from gpuconform.numerics.compare import held_to
from gpuconform.oracle.client import Oracle
from gpuconform_cases import catalogue
from gpuconform_cases.case import Case


def cases_of(op: str, drawn: int, seed: int) -> Iterator[Case]:
    for family in catalogue.families_of(op):
        yield from family.drawn(seed, drawn) if drawn else family.cases
    yield from [] if drawn else catalogue.node_tests_of(op)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", action="append")
    parser.add_argument(
        "--drawn", type=int, default=0, help="drawn cases a family, in place of the fixed ones"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    statuses: collections.Counter[Status] = collections.Counter()
    seconds: dict[str, float] = {}
    with contextlib.closing(Oracle(120)) as oracle:
        for op in arguments.op or catalogue.ops():
            start = time.perf_counter()
            for case in cases_of(op, arguments.drawn, arguments.seed):
                if case.must_reject:
                    continue
                truth = oracle.truth(case, 0, Precision())
                verdict = held_to(truth.outputs or [], truth)
                status = verdict.status if truth.bounds is not None else Status.ORACLE_SUSPECT
                statuses[status] += 1
                if status is not Status.PASS:
                    print(status, case.id, verdict.message or truth.problem, sep="\t", flush=True)
                oracle.forget()
            seconds[op] = time.perf_counter() - start
    slowest = sorted(seconds, key=seconds.__getitem__, reverse=True)[:12]
    print(
        ", ".join(f"{count} {status}" for status, count in statuses.items()),
        f"in {sum(seconds.values()):.0f} s",
    )
    print("slowest:", ", ".join(f"{op} {seconds[op]:.1f} s" for op in slowest))
    return int(Status.ORACLE_SUSPECT in statuses)


if __name__ == "__main__":
    sys.exit(main())
