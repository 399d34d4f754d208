"""Writes the manual's tables anew from the code: python docs/generate.py

A page marks the place of each with `<!-- generated: NAME -->` and `<!-- end -->`, on lines of their own.
"""

import argparse
import ast
import inspect
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path

from gpuconform import cli
from gpuconform.analysis import known
from gpuconform.analysis.assessor import NOT_RED
from gpuconform.core.configuration import COMBINED, Toggle
from gpuconform.core.finding import Blame
from gpuconform.core.poses import POSES
from gpuconform.core.status import Mode, Status
from gpuconform.oracle.settlements import CPU_IS_WRONG
from gpuconform.report.listing import RELEASE
from gpuconform.targets import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_PLACE = re.compile(r"^(<!-- generated: (\w+) -->\n).*?^(<!-- end -->)$", re.DOTALL | re.MULTILINE)
# Any release does, since none is fetched.
_TARGETS = ("reference", "ort", "web@1.31.1", "jsep@1.31.1")


def _table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    for row in (header, ["---"] * len(header), *rows):
        yield "| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |"


def _codes(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _meanings(names: type[StrEnum]) -> dict[StrEnum, str]:
    """The docstring below each member."""
    body = ast.parse(inspect.getsource(names)).body[0].body
    pairs = [pair for pair in itertools.pairwise(body) if isinstance(pair[0], ast.Assign)]
    return {names(member.value.value): docstring.value.value for member, docstring in pairs}


def statuses() -> Iterator[str]:
    meanings = _meanings(Status)
    rows = ([f"`{status}`", meanings[status], "yes" if status.fails else ""] for status in Status)
    return _table(["Status", "Means", "A failure"], rows)


def not_red() -> Iterator[str]:
    return _table(["A result that is no pass leaves the run green if"], ([words] for words in NOT_RED))


def blame() -> Iterator[str]:
    meanings = _meanings(Blame)
    return _table(["Blame", "Lies with"], ([f"`{name}`", meanings[name]] for name in Blame))


def modes() -> Iterator[str]:
    kinds = sorted(
        (kind for kind in registry.every_kind() if kind.__module__.startswith("gpuconform.")),
        key=lambda kind: kind.kind,
    )
    meanings = _meanings(Mode)
    rows = (
        [f"`{mode}`", meanings[mode], _codes(kind.kind for kind in kinds if mode not in kind.modes)]
        for mode in Mode
    )
    return _table(["Mode", "Its trials run", "Not on"], rows)


def toggles() -> Iterator[str]:
    targets = defaultdict(dict)
    for target in map(registry.resolve, _TARGETS):
        for toggle in target.toggles():
            # The poses have a table of their own.
            targets["gpu-…" if toggle.pose else toggle.name, _settings(toggle)][target.kind] = None
    rows = ([f"`{name}`", settings, _codes(kinds)] for (name, settings), kinds in sorted(targets.items()))
    return _table(["Toggle", "Sets", "On"], rows)


def poses() -> Iterator[str]:
    rows = (
        [
            f"`{pose.toggle}`",
            pose.stands_for,
            _codes(filter(None, [pose.vendor, pose.architecture])),
            str(pose.subgroup_size) if pose.subgroup_sizes else "none",
            ", ".join(dict.fromkeys(f"{s.component} {s.m}×{s.n}×{s.k}" for s in pose.matrices)),
        ]
        for pose in POSES.values()
    )
    return _table(["Toggle", "Stands for", "Reports", "Subgroup size", "Subgroup matrices"], rows)


def _settings(toggle: Toggle) -> str:
    if toggle.name == COMBINED:
        # Which those are depends on the installed release.
        return "all the toggles that can go together, so that every pair of them is tried"
    if toggle.lowers:
        return f"[a low `{toggle.lowers.name}`, in the simulator](other-gpus.md#lowered-limits)"
    if toggle.goes_by_traces:
        what = (
            "a pose as another maker's GPU" if toggle.pose else "the adapter's own kernels, in the simulator"
        )
        return f"[{what}](other-gpus.md)"
    return _codes(f"{key}={value}" for key, value in {**toggle.options, **toggle.environment}.items())


def settlements() -> Iterator[str]:
    ops = defaultdict(list)
    for settlement in CPU_IS_WRONG:
        ops[settlement.reason].append(settlement.op.rpartition(".")[2])
    return _table(["Op", "What is wrong"], ([", ".join(names), reason] for reason, names in ops.items()))


def faults() -> Iterator[str]:
    counts = Counter(
        (fault.blame, "graphs" in path.name)
        for path in registry.resolve("ort").expectations()
        for fault in known.read(path).fault
        if RELEASE in fault.versions
    )
    rows = ([f"`{name}`", counts[name, False], counts[name, True]] for name in Blame)
    header = ["[Blame](docs/concepts.md#blame)", "Found by the catalogue", "Found by `fuzz`"]
    return _table(header, (row for row in rows if any(row[1:])))


def subcommands() -> dict[str, argparse.ArgumentParser]:
    """`run` comes first."""
    [choices] = cli.command_line()._subparsers._group_actions
    return {"run": choices.choices["run"]} | choices.choices


def commands() -> Iterator[str]:
    every = subcommands()
    of_run = _options(every["run"])
    overview, own = [], []
    for name, parser in every.items():
        options = {} if name == "run" else _options(parser)
        shared = [flag for flag, row in options.items() if of_run.get(flag) == row]
        overview.append([f"`{name}`", parser.description, _codes(shared)])
        own += [[f"`{name}`", *row] for flag, row in options.items() if flag not in shared]
    yield from _table(["Command", "Does", "Takes these options of `run`"], overview)
    yield from ("", "## The options of `run`", "", *_table(["Option", "Is"], of_run.values()))
    yield from ("", "## The other commands' own arguments", "", *_table(["Command", "Argument", "Is"], own))


def _options(parser: argparse.ArgumentParser) -> dict[str, tuple[str, str]]:
    shown = (a for a in parser._actions if a.dest != "help" and a.help != argparse.SUPPRESS)
    return {next(iter(action.option_strings), action.dest): _option(action) for action in shown}


def _option(action: argparse.Action) -> tuple[str, str]:
    words = filter(None, [*action.option_strings, action.metavar])
    repeats = isinstance(action, argparse._AppendAction) or action.nargs == "*"
    return f"`{' '.join(words)}`{' …' * repeats}", (action.help or "") % vars(action)


_TABLES = {
    make.__name__: make
    for make in (statuses, not_red, blame, modes, toggles, poses, settlements, faults, commands)
}


def current(page: str) -> str:
    return _PLACE.sub(lambda place: place[1] + "\n".join([*_TABLES[place[2]](), "", place[3]]), page)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(current(path.read_text(encoding="utf-8")), encoding="utf-8")
