"""Name the releases that brought a fault and that fixed it; or test one build, for `git bisect run`."""

import argparse
import contextlib
from collections.abc import Iterator

from gpuconform.analysis import bisection
from gpuconform.app.options import add_options, settings_from
from gpuconform.core.errors import BadInput, one_of

_FOR_GIT = {False: 0, True: 1, None: 125}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "finding_id", metavar="FINDING_ID", help="of a stored finding, or a known fault's name"
    )
    parser.add_argument(
        "--test", metavar="T", help="only this target: exit 0 if it is right, 1 if not, 125 if it cannot tell"
    )
    parser.add_argument("--kind", metavar="NAME", help="ort, web or jsep, where several have the finding")
    add_options(parser.add_argument, "--store", "--families", "--expectations")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.app import bisecting
    from gpuconform.targets import registry

    tested = arguments.test and registry.resolve(arguments.test)
    kind = arguments.kind and one_of("kind", arguments.kind, [each.kind for each in registry.every_kind()])
    suspect = bisecting.find(arguments.finding_id.strip(), settings_from(arguments), kind)
    with contextlib.closing(bisecting.Prober(suspect)) as prober:
        if tested:
            return _FOR_GIT[prober.shows(tested)]
        kind, releases = suspect.kind.kind, suspect.kind.releases()
        if not releases:
            raise BadInput(f"{kind} has no releases to search; try one build with --test")
        likely = list(suspect.versions.filter(releases))
        edges = bisection.search(releases, likely, lambda v: prober.shows(registry.resolve(f"{kind}@{v}")))
    if edges is None:
        raise BadInput(f"no release of {kind} shows this fault here; try your own build with --test")
    print(*_conclusion(kind, *edges), sep="\n")
    return 0


def _conclusion(kind: str, older: bisection.Edge, newer: bisection.Edge) -> Iterator[str]:
    before = f"after {older.good}, which is right" if older.good else "and no earlier release is shown right"
    yield f"first bad: {kind}@{older.bad}, {before}{_skipped(older)}"
    if newer.good:
        yield f"first fixed: {kind}@{newer.good}, after {newer.bad}, which is bad{_skipped(newer)}"
    else:
        yield f"not fixed: {kind}@{newer.bad} still has it{_skipped(newer)}"


def _skipped(edge: bisection.Edge) -> str:
    return f" (could not tell: {', '.join(edge.skipped)})" if edge.skipped else ""
