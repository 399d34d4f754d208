"""The text that `gpuconform expect` prints for one target of a run."""

import functools
import glob
from collections.abc import Iterator

from gpuconform.analysis import proposal, signatures
from gpuconform.core.errors import BadInput, one_line
from gpuconform.core.status import Status
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform.store.schema import RULES
from gpuconform_cases import catalogue

_COLUMNS = ("case_id", "op", "toggle", "status", "expected", "finding_id", "signature", "triggers")


def entries(reader: Reader, part: Part, finding_id: str | None = None) -> Iterator[str]:
    """For all that is unexpected, or for one finding."""
    if part.rules < RULES:
        raise BadInput(f"run {part.run_id} is from a release that stored no signatures; run it again")
    scope = {"target": glob.escape(part.kind), "versions": f"=={part.version}"}
    results = functools.partial(reader.scanner.rows, "results", part.run_id, _COLUMNS, **part.origin)
    new = results(expected=False, **({"finding_id": finding_id} if finding_id else {}))
    for finding in (row for id_, row in reader.findings(part).items() if finding_id in (None, id_)):
        # A fault with a reason has its entry already, and a witness is looked up in the catalogue.
        if not (finding["expected"] or finding["reason"] or finding["kind"] == Status.UNSUPPORTED):
            yield proposal.as_toml(proposal.new_fault(finding, scope, has_witness=not part.selection.cases))
    failed = (row for row in new if row["status"] not in (Status.PASS, Status.UNSUPPORTED))
    yield from map(proposal.as_toml, proposal.failures(failed, scope))
    if gaps := [row for row in new if row["status"] == Status.UNSUPPORTED]:
        key_of = functools.cache(lambda case_id: signatures.support_key(catalogue.find(case_id)))
        ops = {row["op"] for row in gaps}
        of_those_ops = (row for row in results() if row["op"] in ops)
        yield from map(proposal.as_toml, proposal.unsupported(gaps, of_those_ops, key_of, scope))
    for name in sorted({row["finding_id"] for row in new if row["status"] == Status.PASS}):
        yield f"# {one_line(name)} no longer shows. Remove it, or end its range of versions.\n"
