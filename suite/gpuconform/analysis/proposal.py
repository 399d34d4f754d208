"""Writes the entries that would make a stored run green."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from gpuconform.analysis.known import Failure, Fault, Unsupported
from gpuconform.core.configuration import COMBINED, DEFAULT
from gpuconform.core.finding import COLLISION, Signature, Symptom
from gpuconform.core.status import Status
from gpuconform.store.files import Row
from gpuconform.system.toml_files import Table

_WIDTH = 118


def new_fault(finding: Row, scope: Row, *, has_witness: bool) -> Fault:
    given = {"name": finding["finding_id"], "reason": finding["summary"], "blame": finding["blame"]}
    if has_witness:
        given |= {"witness": finding["trigger"], "toggle": finding["toggle"].rpartition("+")[2]}
    if "=" in given.get("toggle", ""):
        given["toggle"] = DEFAULT
    return Fault(**scope, **given)


def failures(results: Iterable[Row], scope: Row) -> Iterator[Failure]:
    """Each result goes under its `finding_id`. A drawn case is listed by its triggers too."""
    cases: defaultdict[tuple[str, Signature], set[str]] = defaultdict(set)
    triggers: defaultdict[tuple[str, Signature], set[str]] = defaultdict(set)
    for row in results:
        symptom = Symptom.of_row(row)
        cases[row["finding_id"], symptom.signature].add(symptom.case_id)
        for trigger in symptom.triggers:
            signature = replace(trigger.signature, needs=symptom.signature.needs)
            triggers[row["finding_id"], signature].add(trigger.case_id)
    for key in sorted({*cases, *triggers}):
        fault, signature = key
        fields = {name: value for name, value in vars(signature).items() if value}
        if signature.kind != COLLISION:
            fields |= {"cases": sorted(cases[key]), "triggers": sorted(triggers[key] - cases[key])}
        yield Failure(**scope, fault=fault, **fields)


def unsupported(
    gaps: Iterable[Row], results: Iterable[Row], key_of: Callable[[str], str], scope: Row
) -> Iterator[Unsupported]:
    """`results` tell where a key is supported, in which case only its `gaps` are listed, by id."""
    supported_under = defaultdict(set)
    for case_id, toggle in {
        (r["case_id"], r["toggle"]) for r in results if r["status"] != Status.UNSUPPORTED
    }:
        supported_under[key_of(case_id)].add(toggle)
    supported_ops = {key.partition(":")[0] for key in supported_under}
    keys, cases = defaultdict(set), set()
    for row in gaps:
        [key] = Symptom.of_row(row).signature.detail
        if row["op"] not in supported_ops:
            keys[()].add(f"{row['op']}:*")
        elif any(
            row["toggle"] == COMBINED or name in (DEFAULT, row["toggle"]) for name in supported_under[key]
        ):
            cases.add(row["case_id"])
        else:
            keys[tuple(sorted(supported_under[key]))].add(key)
    yield from (
        Unsupported(**scope, keys=tuple(sorted(keys[unless])), unless=unless) for unless in sorted(keys)
    )
    if cases:
        yield Unsupported(**scope, cases=tuple(sorted(cases)))


def as_toml(entry: Table) -> str:
    given = entry.model_dump(exclude_defaults=True)
    lines = (f"{key} = {_value(value, len(key))}" for key, value in given.items())
    return "\n".join([f"[[{type(entry).__name__.lower()}]]", *lines, ""])


def _value(value: object | Sequence[object], indent: int) -> str:
    """JSON's strings and lists are also TOML's. A long list fills its lines."""
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if not isinstance(value, tuple) or indent + len(text) < _WIDTH:
        return text
    items = " ".join(f"{_value(item, 0)},".replace(" ", "\0") for item in value)
    lines = textwrap.wrap(items, _WIDTH - 2, break_long_words=False, break_on_hyphens=False)
    return "".join(["[\n", *(f"  {line}\n" for line in lines), "]"]).replace("\0", " ")
