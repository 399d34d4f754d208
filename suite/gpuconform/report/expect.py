"""The text that `gpuconform expect` prints for one target of a run."""

import functools
from collections.abc import Iterable, Iterator

from gpuconform.analysis import proposal
from gpuconform.core import signatures
from gpuconform.core.errors import BadInput, one_line
from gpuconform.core.status import Status
from gpuconform.core.trial import Step
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform.store.schema import RULES
from gpuconform_cases import catalogue
from gpuconform_cases.errors import BadCase

_COLUMNS = ("case_id", "op", "toggle", "status", "expected", "finding_id", "signature", "triggers")


def entries(reader: Reader, part: Part, finding_id: str | None = None) -> Iterator[str]:
    """Entries for all that is unexpected, or for one finding. They hold only where it was seen."""
    if part.rules < RULES:
        raise BadInput(f"run {part.run_id} was judged by an earlier release of gpuconform; run it again")
    target = f"{part.kind}@{part.build}" if part.build else f"{part.kind}=={part.version}"
    scope = {"target": target, "adapter": part.adapter or (), "options": part.selection.option}
    results = functools.partial(reader.scanner.rows, "results", part.run_id, _COLUMNS, **part.origin)
    new = results(expected=False, **({"finding_id": finding_id} if finding_id else {}))
    for finding in (row for id_, row in reader.findings(part).items() if finding_id in (None, id_)):
        # A fault with a reason has its entry already, and a witness is looked up in the catalogue.
        has_entry = finding["reason"] and not finding["bad_nodes"]
        if not (finding["expected"] or has_entry or finding["kind"] == Status.UNSUPPORTED):
            has_witness = not part.selection.cases and _is_in_the_catalogue(finding["trigger"])
            yield proposal.as_toml(proposal.new_fault(finding, scope, has_witness=has_witness))
    failed = (row for row in new if row["status"] not in (Status.PASS, Status.UNSUPPORTED))
    yield from map(proposal.as_toml, proposal.failures(failed, scope))
    if gaps := [row for row in new if row["status"] == Status.UNSUPPORTED]:
        key_of = functools.cache(lambda case_id: signatures.support_key(catalogue.find(case_id)))
        ops = {row["op"] for row in gaps}
        of_those_ops = (row for row in results() if row["op"] in ops)
        yield from map(proposal.as_toml, proposal.unsupported(gaps, of_those_ops, key_of, scope))
    for waiver in proposal.waivers(new, scope):
        advice = (
            f"# {one_line(waiver.fault)} can pass here. If it is fixed for good, remove its entries instead."
        )
        yield f"{advice}\n{proposal.as_toml(waiver)}"


def _is_in_the_catalogue(steps: Iterable[str]) -> bool:
    """A run without the user's own families could not build a witness from them."""
    try:
        return all(Step.parse(text, catalogue.find) for text in steps)
    except BadCase:
        return False
