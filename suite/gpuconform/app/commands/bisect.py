"""Name the releases that brought a fault and that fixed it; or test one build, for `git bisect run`."""

import argparse
import contextlib
import shlex
from collections.abc import Iterator

from gpuconform.analysis import bisection
from gpuconform.app.options import add_options, settings_from
from gpuconform.core.errors import BadInput, one_line, one_of
from gpuconform.core.settings import Settings

_FOR_GIT = {False: 0, True: 1, None: 125}
_WORDS = {False: "good", True: "bad", None: "skipped"}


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
    from gpuconform.pipeline import bisecting
    from gpuconform.targets import registry

    tested = arguments.test and registry.resolve(arguments.test)
    kind = arguments.kind and one_of("kind", arguments.kind, [each.kind for each in registry.every_kind()])
    suspect = bisecting.find(arguments.finding_id.strip(), settings_from(arguments), kind, _settings_of)
    with contextlib.closing(bisecting.Prober(suspect)) as prober:

        def shows(target: str) -> bool | None:
            is_bad, seen = prober.probe(registry.resolve(target))
            print(f"{target}: {_WORDS[is_bad]}{f' ({one_line(seen, 200)})' if seen else ''}", flush=True)
            return is_bad

        if tested:
            return _FOR_GIT[shows(tested.name)]
        kind, releases = suspect.kind.kind, suspect.kind.releases()
        if not releases:
            raise BadInput(f"{kind} has no releases to search; try one build with --test")
        likely = list(suspect.versions.filter(releases))
        edges = bisection.search(releases, likely, lambda release: shows(f"{kind}@{release}"))
    if edges is None:
        raise BadInput(f"no release of {kind} shows this fault here; try your own build with --test")
    print(*_conclusion(kind, *edges), sep="\n")
    return 0


def _settings_of(command: str) -> Settings:
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    add_options(parser.add_argument)
    settings = settings_from(parser.parse_known_args(shlex.split(command)[2:])[0])
    if not settings.replay:
        raise BadInput(f"this finding has no steps to replay elsewhere; run `{command}` on each target")
    return settings


def _conclusion(kind: str, older: bisection.Edge, newer: bisection.Edge) -> Iterator[str]:
    before = f"after {older.good}, which is right" if older.good else "and no earlier release is shown right"
    yield f"first bad: {kind}@{older.bad}, {before}{_skipped(older)}"
    if newer.good:
        yield f"first fixed: {kind}@{newer.good}, after {newer.bad}, which is bad{_skipped(newer)}"
    else:
        yield f"not fixed: {kind}@{newer.bad} still has it{_skipped(newer)}"


def _skipped(edge: bisection.Edge) -> str:
    return f" (could not tell: {', '.join(edge.skipped)})" if edge.skipped else ""
