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
    targets = defaultdict(list)
    for target in map(registry.resolve, _TARGETS):
        for toggle in target.toggles():
            targets[toggle.name, _settings(toggle)].append(target.kind)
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
        return "at once, all that can go together"
    if toggle.goes_by_traces:
        what = (
            f"the kernels for {toggle.pose.stands_for}" if toggle.pose else "its own kernels in the simulator"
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
    of_run = {_option(action) for action in every["run"]._actions}
    for name, parser in every.items():
        shown = [a for a in parser._actions if a.dest != "help" and a.help != argparse.SUPPRESS]
        shared = [action for action in shown if name != "run" and _option(action) in of_run]
        yield from ("", f"## `{name}`", "", parser.description)
        if own := [_option(action) for action in shown if action not in shared]:
            yield from ("", *_table(["Argument", "Is"], own))
        if shared:
            yield from ("", f"As for `run`: {_codes(action.option_strings[0] for action in shared)}.")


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
