"""Writes the entries that would make a stored run green."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from gpuconform.analysis.known import VARIES, Failure, Fault, Scope, Unsupported
from gpuconform.core.configuration import COMBINED, DEFAULT
from gpuconform.core.finding import Signature, Symptom
from gpuconform.core.sameness import OF_A_SHADER
from gpuconform.core.status import Status
from gpuconform.store.files import Row

_WIDTH = 118


def _under(scope: Row, *toggles: str) -> Row:
    """A stored toggle's name starts with the user's own options, which the scope has already."""
    names = (toggle.rpartition("+")[2] for toggle in toggles)
    return scope | {
        "options": [*scope["options"], *(n for n in names if n and n != DEFAULT and "=" not in n)]
    }


def new_fault(finding: Row, scope: Row, *, has_witness: bool) -> Fault:
    given = {"name": finding["finding_id"], "reason": finding["summary"], "blame": finding["blame"]}
    if has_witness:
        return Fault(**_under(scope, finding["toggle"]), **given, witness=finding["trigger"])
    return Fault(**scope, **given)


def waivers(results: Iterable[Row], scope: Row) -> Iterator[Failure]:
    """A fault need not show where it was seen to pass, whether always or now and then."""
    passed = {(r["finding_id"], r["op"]) for r in results if r["status"] in (Status.PASS, Status.FLAKY)}
    return (Failure(**scope, fault=fault, op=op, kind=Status.PASS) for fault, op in sorted(passed))


def failures(results: Iterable[Row], scope: Row) -> Iterator[Failure]:
    """Each result goes under its `finding_id`. A drawn case is listed by its triggers."""
    sightings: defaultdict[tuple[str, Signature], defaultdict[str, list[Signature]]]
    sightings, varying = defaultdict(lambda: defaultdict(list)), set()
    for row in results:
        symptom = Symptom.of_row(row)
        for each in symptom.triggers or [symptom]:
            seen = replace(each.signature, needs=symptom.signature.needs)
            sightings[row["finding_id"], _shared_part(seen)][each.case_id].append(seen)
            if seen.varies or row["status"] == Status.FLAKY:
                varying.add(each.case_id)
    for (fault, shared), cases in sorted(sightings.items()):
        fields: Row = {"fault": fault, "op": shared.op, "kind": shared.kind, "kernels": shared.kernels}
        if shared.kind in OF_A_SHADER:
            fields["detail"] = sorted({line for each in cases.values() for s in each for line in s.detail})
        else:
            sizes = {
                c: VARIES if c in varying and shared.flaws else _largest(cases[c]) for c in sorted(cases)
            }
            fields |= {"detail": shared.detail, "cases": sizes}
        yield Failure(**_under(scope, shared.needs), **fields)


def _shared_part(seen: Signature) -> Signature:
    """What all the failures of one entry have in common."""
    if seen.kind in OF_A_SHADER and seen.detail:
        return replace(seen, detail=())
    return replace(seen, kernels=()) if seen.has_message else seen


def _largest(sightings: Sequence[Signature]) -> tuple[float, ...]:
    return tuple(map(max, zip(*(seen.sizes for seen in sightings), strict=True)))


def unsupported(
    gaps: Iterable[Row], results: Iterable[Row], key_of: Callable[[str], str], scope: Row
) -> Iterator[Unsupported]:
    """`results` tell where a key is supported, in which case only its `gaps` are listed, by id."""
    supported_under = defaultdict(set)
    for case_id, toggle in {
        (r["case_id"], r["toggle"]) for r in results if r["status"] != Status.UNSUPPORTED
    }:
        supported_under[key_of(case_id)].add(toggle.rpartition("+")[2] if "=" not in toggle else DEFAULT)
    supported_ops = {key.partition(":")[0] for key in supported_under}
    by_exceptions: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for row in gaps:
        [key], toggle = Symptom.of_row(row).signature.detail, row["toggle"].rpartition("+")[2]
        if key != key_of(row["case_id"]):
            by_exceptions[()].add(key)
        elif row["op"] not in supported_ops:
            by_exceptions[()].add(row["op"])
        elif any(toggle == COMBINED or name in (DEFAULT, toggle) for name in supported_under[key]):
            by_exceptions[()].add(row["case_id"])
        else:
            by_exceptions[tuple(f"not {name}" for name in sorted(supported_under[key]))].add(key)
    for exceptions, names in sorted(by_exceptions.items()):
        yield Unsupported(**_under(scope, *exceptions), cases=tuple(sorted(names)))


def as_toml(entry: Scope) -> str:
    table, given = type(entry).__name__.lower(), entry.model_dump(exclude_defaults=True)
    cases = given.pop("cases", ())
    has_sizes = isinstance(cases, dict) and any(cases.values())
    # What the entry is comes first, and then where it holds.
    given = dict(sorted(given.items(), key=lambda item: item[0] in Scope.model_fields))
    lines = [f"[[{table}]]", *(f"{key} = {_value(value, len(key))}" for key, value in given.items())]
    if has_sizes:
        lines.append(f"[{table}.cases]")
        lines += (f"{_value(c, 0)} = {_value(s[0] if len(s) == 1 else s, 0)}" for c, s in cases.items())
    elif cases:
        lines.append(f"cases = {_value(tuple(cases), len('cases'))}")
    return "\n".join([*lines, ""])


def _value(value: object | Sequence[object], indent: int) -> str:
    """JSON's strings, numbers and lists are also TOML's. A long list fills its lines."""
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if not isinstance(value, tuple) or indent + len(text) < _WIDTH:
        return text
    items = " ".join(f"{_value(item, 0)},".replace(" ", "\0") for item in value)
    lines = textwrap.wrap(items, _WIDTH - 2, break_long_words=False, break_on_hyphens=False)
    return "".join(["[\n", *(f"  {line}\n" for line in lines), "]"]).replace("\0", " ")
