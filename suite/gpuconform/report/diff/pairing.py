"""Finds the runs that a user names, and pairs their parts like with like."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gpuconform.core.errors import BadInput, one_line, one_of
from gpuconform.store.parts import Part, baselines, likeness
from gpuconform.store.reader import Reader

_RUNS_SUGGESTED = 5


@dataclass(frozen=True)
class Pairing:
    pairs: list[tuple[Part, Part]]
    only_before: list[Part]
    only_after: list[Part]


def resolve(reader: Reader, name: str, later: Sequence[Part] = ()) -> list[Part]:
    """`RUN` or `RUN:TARGET`, where RUN is an id, the start of one, `latest` or `previous`.

    `previous` is the baseline of `later` if that is given, and else of the latest.
    """
    run, _, target = (word.strip() for word in name.partition(":"))
    reader.run(None)
    runs, named = reader.runs, None
    if target:
        # So `latest:TARGET` is the last run of that target, whatever ran since.
        among = reader.parts if run.lower() in ("latest", "previous") else runs[_run_id(runs, run)]
        named = _of_target(among, target)
        runs = {id_: parts for id_, every in runs.items() if (parts := [p for p in every if p in named])}
    if run.lower() == "previous" and run not in runs:
        alike = [part for part in later if any(part.kind == other.kind for other in named or later)]
        return previous(reader, alike or later or runs[_run_id(runs, "latest")], named)
    return runs[_run_id(runs, run)]


def previous(reader: Reader, later: Sequence[Part], among: Collection[Part] | None = None) -> list[Part]:
    """For each part the last whole comparable one: of its own target, unless `among` says which may serve."""
    found: list[Part] = []
    for part in later:
        candidates = among or [other for other in reader.parts if other.target == part.target]
        usable = (p for p in baselines(part, candidates) if not reader.gaps(p))
        found += itertools.islice(usable, 1)
    if not found:
        raise BadInput(_no_baseline(reader, later[0]))
    return list(dict.fromkeys(found))


def _no_baseline(reader: Reader, part: Part) -> str:
    message = f"no whole run of {part.target} with the same profile and selection comes before {part.run_id}"
    if others := baselines(part, (other for other in reader.parts if other.target != part.target)):
        return f"{message}; to compare with another target, name it, as in latest:{others[0].target}"
    return message


def _of_target(parts: Sequence[Part], target: str) -> set[Part]:
    """A kind stands for all of its versions, unless a target has just that name."""
    names = dict.fromkeys([*sorted({p.target for p in parts}), *sorted({p.kind for p in parts})])
    name = one_of("target", target, names)
    return {p for p in parts if p.target == name} or {p for p in parts if p.kind == name}


def _run_id(runs: dict[str, list[Part]], name: str) -> str:
    if name in runs:
        return name
    if name.lower() == "latest":
        return list(runs)[-1]
    matches = [id_ for id_ in runs if name and id_.lower().startswith(name.lower())]
    if len(matches) == 1:
        return matches[0]
    problem = f"{len(matches)} runs start with" if matches else "no run starts with"
    newest = ", ".join((matches or list(runs))[::-1][:_RUNS_SUGGESTED])
    raise BadInput(f"{problem} {one_line(name, 100)!r}; the newest are {newest}, or say latest or previous")


def pair(before: Sequence[Part], after: Sequence[Part]) -> Pairing:
    """Across kinds only if each side is one target, since otherwise nothing says which goes with which."""
    one_each = all(len({part.target for part in side}) == 1 for side in (before, after))
    candidates = [(a, b) for a, b in itertools.product(before, after) if one_each or a.kind == b.kind]
    partner: dict[Part, Part] = {}
    # Between equals the last in order, which is the higher version, comes first.
    for a, b in sorted(candidates, key=lambda both: likeness(*both))[::-1]:
        if b not in partner and a not in partner.values():
            partner[b] = a
    return Pairing(
        [(partner[b], b) for b in after if b in partner],
        [a for a in before if a not in partner.values()],
        [b for b in after if b not in partner],
    )


def unpaired(pairing: Pairing) -> list[str]:
    sides = (("earlier", pairing.only_before), ("later", pairing.only_after))
    return [
        f"Only the {name} run has {part.target} on {part.environment}."
        for name, parts in sides
        for part in parts
    ]
